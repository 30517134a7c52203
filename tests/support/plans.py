"""Plans, and a marker to plant in a site's data."""

from oncofusion.study.plan import Plan

MARKER = "zqmarkerqz"
PLAN = "training = {rounds = 12, local_steps = 4, members = 3, learning_rate = 0.02}\n"
SHORT_PLAN = 'models = ["logistic"]\ntraining = {rounds = 2, members = 2}\n'
_BRIEF = {"models": ["logistic"], "training": {"rounds": 2, "members": 2}}
BRIEF = Plan.model_validate(_BRIEF)
BRIEF_PRIVATE = Plan.model_validate(_BRIEF | {"privacy": {"epsilon": 10.0}})
