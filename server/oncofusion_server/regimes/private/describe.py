"""What each site holds, as far as it shows through the noise."""

import math

import numpy as np

from oncofusion.errors import OncoFusionError
from oncofusion.preprocessing.names import Panel
from oncofusion.privacy.budget import Purpose, site_budget
from oncofusion.privacy.waves import ROW_LENGTH, gains, has_every_range, in_other_units
from oncofusion.protocol.exchanges.consent import Consent
from oncofusion.protocol.exchanges.describe import (
    DESCRIBE_WITH_NOISE,
    CohortCounts,
    NoisedDescription,
)
from oncofusion.record import Array
from oncofusion.study.folds import FINAL
from oncofusion.study.spec import StudySpec
from oncofusion_server.consortium import Consortium
from oncofusion_server.findings import FindingKind, Findings
from oncofusion_server.regimes.private.distributions import Distributions, Rows, distributions_of
from oncofusion_server.stages.confounding import by_site
from oncofusion_server.stages.describe import (
    Survey,
    check_builds,
    check_plan_names,
    check_shared_markers,
    describe_request,
)

CLEAR_OF_NOISE = 2  # deviations


class NoisedSite:
    """A site's description, and the noise in all that it sends."""

    def __init__(self, spec: StudySpec, name: str, description: NoisedDescription) -> None:
        ranges = spec.plan.required_privacy.ranges
        self.description = description
        self.assays = description.assays
        self.patients = description.patients.astype(float)  # controls, cancers
        self.has_every_range = has_every_range(description.markers, ranges)
        self.budget = site_budget(spec, name, self.has_every_range)
        self._gains = gains(description.markers, ranges)

    def noise(self, purpose: Purpose) -> float:
        return self.budget[purpose].noise_multiplier

    def noise_in_rows(self, modality: str) -> Array:
        return self.noise(Purpose.DISTRIBUTIONS) / self._gains[modality]


Sites = dict[str, NoisedSite]


def describe_privately(
    consortium: Consortium, consents: dict[str, Consent], findings: Findings
) -> Sites:
    spec = consortium.spec

    def fits(site: str, reply: NoisedDescription) -> bool:
        return reply.patients.shape == (2,) and all(
            assay.markers
            and assay.rows.shape == (spec.trains(site) * len(assay.markers), ROW_LENGTH)
            for assay in reply.assays.values()
        )

    sites = consortium.ask(DESCRIBE_WITH_NOISE, describe_request(spec, consents), fits)
    check_builds(sites)
    check_shared_markers(spec.plan, sites)
    try:
        if not spec.given:
            check_plan_names(spec.plan, sites)
    except OncoFusionError as error:  # stopping now would waste the budget that is spent
        findings.add(FindingKind.UNUSED_SETTING, str(error))
    return {name: NoisedSite(spec, name, site) for name, site in sites.items()}


def least_count(spec: StudySpec, sites: Sites, deviations: float = CLEAR_OF_NOISE) -> float:
    """The fewest patients of a class that show through the noise of these sites together."""
    noise = math.hypot(*(site.noise(Purpose.COUNTS) for site in sites.values()))
    return max(spec.plan.minimum_group_size, deviations * noise)


def patients_of(sites: Sites) -> Array:
    """Controls and cancers."""
    return sum((site.patients for site in sites.values()), np.zeros(2))


def has_both_classes(spec: StudySpec, sites: Sites) -> bool:
    """Probably. Stopping would waste budget, and a model from one class gets little weight."""
    return bool(patients_of(sites).min() >= least_count(spec, sites, deviations=1))


def survey_of(spec: StudySpec, sites: Sites) -> Survey:
    """A count that does not stand out from its noise is withheld."""
    least = {name: least_count(spec, {name: site}) for name, site in sites.items()}
    counts = {}
    for name, site in sites.items():
        controls, cancers = (
            round(count) if count >= least[name] else None for count in site.patients.tolist()
        )
        counts[name] = CohortCounts(cancers=cancers, controls=controls, levels={})
    internal = [counts[name] for name in spec.folds[FINAL].training_sites or sites]
    descriptions = {name: site.description for name, site in sites.items()}
    return Survey(descriptions, counts, by_site(internal, (0, round(max(least.values())))))


def pooled_distributions(spec: StudySpec, sites: Sites) -> dict[str, Distributions]:
    """By modality."""
    found = {}
    ppm = spec.plan.features.ppm
    for modality in sorted({name for site in sites.values() for name in site.assays}):
        having = {name: site for name, site in sites.items() if modality in site.assays}
        panel = Panel.union((site.assays[modality].markers for site in having.values()), ppm)
        sums = np.zeros((len(panel.names), ROW_LENGTH))
        variance = np.zeros(len(sums))
        listed = np.zeros((len(sums), 2))
        for site in having.values():
            assay = site.assays[modality]
            places, factors = panel.locate(assay.markers, ppm)
            sums[places] += in_other_units(assay.rows, 1 / factors)
            variance[places] += site.noise_in_rows(modality) ** 2
            listed[places] += site.patients
        rows = Rows(list(panel.names), sums, np.sqrt(variance), listed.clip(1))
        stated = spec.plan.required_privacy.ranges.get(modality, {})
        found[modality] = distributions_of(modality, rows, patients_of(having).clip(1), stated)
    return found
