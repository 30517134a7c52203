"""Plans, and a marker to plant in a site's data."""

MARKER = "zqmarkerqz"
PLAN = "training = {rounds = 12, local_steps = 4, members = 3, learning_rate = 0.02}\n"
SHORT_PLAN = 'models = ["logistic"]\ntraining = {rounds = 2, members = 2}\n'
