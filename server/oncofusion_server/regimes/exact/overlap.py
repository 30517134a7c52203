"""Stop a study whose sites share patients: a held-out site would then not be held out."""

import math
from collections import Counter
from itertools import combinations

import numpy as np
from scipy.sparse import csr_array

from oncofusion.errors import OncoFusionError
from oncofusion.preprocessing.names import Panel, evenly_chosen
from oncofusion.protocol.exchanges.describe import Description
from oncofusion.protocol.exchanges.overlap import MAX_VIEWS, OVERLAP, Overlap, View
from oncofusion.record import Array
from oncofusion_server.consortium import Consortium
from oncofusion_server.findings import FindingKind, Findings
from oncofusion_server.stages.describe import measured_markers

_MAX_MARKERS = 500  # of a modality; more would add time, and no certainty
_BLOCK_MARKERS = 16  # enough to tell patients apart, and few enough to survive rounding
_MAX_BLOCKS = 3
_MAX_NAMED_PAIRS = 5


def check_overlap(
    consortium: Consortium, sites: dict[str, Description], findings: Findings
) -> None:
    if not consortium.sites_asked(OVERLAP):
        return
    views = _views(sites)
    dealt = sites[min(sites)].sealed_keys
    patients = sum(sum(site.cv_fold_sizes) for site in sites.values())
    requests = {
        site: Overlap(views=views, patients=patients, sealed_key=dealt.get(site, b""))
        for site in sites
    }
    replies = consortium.ask(OVERLAP, requests, lambda _, own: len(own.by_view) == len(views))
    shared = np.zeros((len(sites), len(sites)), int)
    for view in range(len(views)):
        shared = np.maximum(shared, _shared([replies[site].by_view[view] for site in sites]))
    names = list(sites)
    pairs = +Counter(
        {(names[i], names[j]): shared[i, j] for i, j in combinations(range(len(names)), 2)}
    )
    if not pairs:
        return
    if "shared_patients" in consortium.spec.plan.acknowledge:
        findings.add(FindingKind.SHARED_PATIENTS, sites={site for pair in pairs for site in pair})
        return
    listed = "; ".join(
        f"{first!r} and {second!r} share at least {count:,}"
        for (first, second), count in pairs.most_common(_MAX_NAMED_PAIRS)
    )
    raise OncoFusionError(
        f"Sites hold samples with identical values: {listed}. A model would be tested on patients "
        "that it trained on. Keep each patient at one site. If the samples are different people's, "
        'add acknowledge = ["shared_patients"] to the plan.'
    )


def _views(sites: dict[str, Description]) -> list[View]:
    """Two copies of a patient may differ in their modalities, columns, gaps and decimals.

    So each modality is compared alone, on the markers that all its sites have measured and on those
    of any two, and then coarsely in small blocks. Short panels say more together.
    """
    common: dict[str, list[str]] = {}
    exact = []
    coarse = []
    for modality in sorted({name for site in sites.values() for name in site.assays}):
        assays = [site.assays[modality] for site in sites.values() if modality in site.assays]
        panel = Panel.union(assay.markers for assay in assays)
        places = [panel.locate(assay.markers)[0][measured_markers(assay)] for assay in assays]
        holders = np.bincount(np.concatenate(places))
        for least in sorted({2, max(2, len(assays))}):
            markers = [panel.names[at] for at in np.flatnonzero(holders >= least).tolist()]
            markers = evenly_chosen(markers, _MAX_MARKERS)
            if markers and markers != common.get(modality):
                common[modality] = markers
                exact.append(View(markers={modality: markers}))
        blocks = math.ceil(len(common.get(modality, [])) / _BLOCK_MARKERS)
        coarse += [
            View(markers={modality: common[modality][start::blocks]}, coarse=True)
            for start in range(min(blocks, _MAX_BLOCKS))
        ]
    together = [View(markers=common)] if len(common) > 1 else []
    return (together + exact + coarse)[:MAX_VIEWS]


def _shared(fingerprints: list[Array]) -> Array:
    """[sites, sites]: how many fingerprints each two have in common."""
    site = np.repeat(np.arange(len(fingerprints)), [own.size for own in fingerprints])
    distinct = np.unique(np.concatenate(fingerprints, axis=None), return_inverse=True)[1]
    shape = (len(fingerprints), len(distinct))
    holds = csr_array((np.ones(len(site), int), (site, distinct)), shape)
    return (holds @ holds.T).toarray()
