"""Whom a proposed study would cover at this site, and at what risk."""

from dataclasses import dataclass

from oncofusion.disclosure.membership import HIGH_RISK
from oncofusion.study.spec import StudySpec
from oncofusion_client.data.cohort import Cohort
from oncofusion_client.home.home import SiteHome
from oncofusion_client.home.releases import permitted_samples
from oncofusion_client.local.attributes import included
from oncofusion_client.local.repeats import with_repeats_merged
from oncofusion_client.local.risk import membership_auc


@dataclass(frozen=True)
class Exposure:
    left_out: list[str]  # patients who meet the plan's rules, but stay out because of other studies
    membership_auc: float | None  # None under differential privacy

    @property
    def is_high(self) -> bool:
        return round(self.membership_auc or 0, 2) >= HIGH_RISK


def exposure_of(home: SiteHome, spec: StudySpec, cohort: Cohort) -> Exposure:
    cohort = with_repeats_merged(cohort)[0]
    cohort = cohort.where(included(cohort, spec.plan.inclusion))
    kept = permitted_samples(home, spec, cohort)
    return Exposure(
        left_out=sorted(set(cohort.patient_ids[~kept])),
        membership_auc=membership_auc(spec, home.settings().name, cohort.where(kept)),
    )
