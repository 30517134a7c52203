"""`settings.toml`: what a site is called, where its data are, and what it allows."""

import tomli_w
from pydantic import Field

from oncofusion.disclosure.groups import DEFAULT_MINIMUM, LEAST_MINIMUM
from oncofusion.models import add_ons
from oncofusion.settings import Settings
from oncofusion.study.plan import Inclusion
from oncofusion.study.spec import NAME, StudySpec

_OPTIONS = f"""
# The report and the model call this site by a pseudonym, if it has one.
# pseudonym = "site-a"

# Where networks train: "auto" takes a GPU if there is one, or "cpu", or "cuda:1".
device = "auto"

# A plan that would describe smaller groups of patients is refused.
minimum_group_size = {DEFAULT_MINIMUM}

# With this table, a study without differential privacy is refused.
# [privacy]
# lifetime_epsilon = 16.0   # over all studies; leave it out for no cap
# max_study_epsilon = 10.0
# delta = 1e-5

# With this table, a study within its limits is approved without asking. Every other site's key
# must be pinned, you must have seen the names in the data, and the risk of telling who took part
# must not be high.
# [standing_approval]
# models = ["oncofusion", "logistic"]
# max_rounds = 100
# min_sites_per_sum = 3
# max_studies = 10
"""


class StandingApproval(Settings):
    models: list[str] = ["oncofusion", "logistic"]
    max_rounds: int = Field(100, ge=1)
    min_sites_per_sum: int = Field(3, ge=2)
    max_studies: int = Field(10, ge=1)

    def covers(self, spec: StudySpec, approved_before: int) -> bool:
        fewest = min(len(fold.training_sites) for fold in spec.folds.values())
        return (
            not spec.attempt
            and set(spec.plan.models) <= set(self.models)
            # Differences between rules or groupings could isolate a few patients.
            and (spec.plan.inclusion, spec.plan.evaluation.subgroups) == (Inclusion(), [])
            and set(add_ons(spec.plan.models, spec.plan.training.aggregation)) <= set(self.models)
            and spec.plan.training.rounds <= self.max_rounds
            and fewest >= self.min_sites_per_sum
            and approved_before < self.max_studies
        )


class PrivacyPolicy(Settings):
    lifetime_epsilon: float | None = Field(None, gt=0)
    max_study_epsilon: float = Field(10.0, gt=0)
    delta: float = Field(1e-5, gt=0, lt=1)


class SiteSettings(Settings):
    name: str = Field(pattern=NAME)
    data: str
    pseudonym: str | None = Field(None, pattern=NAME)
    minimum_group_size: int = Field(DEFAULT_MINIMUM, ge=LEAST_MINIMUM)
    device: str = Field("auto", pattern=r"^(auto|cpu|cuda(:\d+)?)$")
    privacy: PrivacyPolicy | None = None
    standing_approval: StandingApproval | None = None

    def objection(self, spec: StudySpec) -> str | None:
        if spec.plan.minimum_group_size < self.minimum_group_size:
            return (
                f"it would describe groups of {spec.plan.minimum_group_size} patients, and this "
                f"site's minimum_group_size is {self.minimum_group_size}"
            )
        asked = spec.plan.privacy
        allowed = self.privacy
        if allowed and not (
            asked and asked.epsilon <= allowed.max_study_epsilon and asked.delta <= allowed.delta
        ):
            return (
                "this site requires differential privacy, with an epsilon of at most "
                f"{allowed.max_study_epsilon:g} and a delta of at most {allowed.delta:g}"
            )
        return None


def first_settings(name: str, data: str) -> bytes:
    return (tomli_w.dumps({"name": name, "data": data}) + _OPTIONS).encode()
