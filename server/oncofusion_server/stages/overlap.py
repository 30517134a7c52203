"""Stop a study whose sites share patients: a held-out site would then not be held out."""

from collections import Counter
from itertools import combinations

import numpy as np
from scipy.sparse import csr_array

from oncofusion.errors import OncoFusionError
from oncofusion.features.names import Panel, evenly_chosen
from oncofusion.messages.replies import Description, Fingerprints
from oncofusion.messages.requests import MOST_VIEWS, Overlap
from oncofusion.record import Array
from oncofusion_server.consortium import Consortium
from oncofusion_server.findings import Findings

_MOST_MARKERS = 500  # of a modality; more would add time, and no certainty
_MOST_NAMED_PAIRS = 5


def check_overlap(
    consortium: Consortium, sites: dict[str, Description], findings: Findings
) -> None:
    if len(sites) < 2:
        return
    views, dealt = _views(sites), sites[min(sites)].sealed_keys
    patients = sum(sum(site.part_sizes) for site in sites.values())
    requests = {
        site: Overlap(views=views, patients=patients, sealed_key=dealt.get(site, b""))
        for site in sites
    }
    replies = consortium.ask(requests, Fingerprints, lambda _, own: len(own.by_view) == len(views))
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
        findings.add("shared_patients", sites={site for pair in pairs for site in pair})
        return
    listed = "; ".join(
        f"{first!r} and {second!r} share {count:,}"
        for (first, second), count in pairs.most_common(_MOST_NAMED_PAIRS)
    )
    raise OncoFusionError(
        f"Sites hold samples with identical values: {listed}. A model would be tested on patients "
        "that it trained on. Keep each patient at one site. If the samples are different people's, "
        'add acknowledge = ["shared_patients"] to the plan.'
    )


def _views(sites: dict[str, Description]) -> list[dict[str, list[str]]]:
    """The sets of markers on which rows are compared.

    Two copies of a patient may differ in their modalities or columns, so each modality is compared
    alone: on the markers of all its sites, and on those of any two. Short panels say more together.
    """
    common: dict[str, list[str]] = {}
    views = []
    for modality in sorted({name for site in sites.values() for name in site.assays}):
        lists = [
            site.assays[modality].markers for site in sites.values() if modality in site.assays
        ]
        panel = Panel.union(lists)
        holders = np.bincount(np.concatenate([panel.locate(markers)[0] for markers in lists]))
        for least in sorted({2, max(2, len(lists))}):
            markers = [panel.names[at] for at in np.flatnonzero(holders >= least).tolist()]
            view = {modality: evenly_chosen(markers, _MOST_MARKERS)}
            if markers and view not in views:
                common |= view
                views.append(view)
    return ([common, *views] if len(common) > 1 else views)[:MOST_VIEWS]


def _shared(fingerprints: list[Array]) -> Array:
    """[sites, sites]: how many fingerprints each two have in common."""
    site = np.repeat(np.arange(len(fingerprints)), [own.size for own in fingerprints])
    distinct = np.unique(np.concatenate(fingerprints, axis=None), return_inverse=True)[1]
    shape = (len(fingerprints), len(distinct))
    holds = csr_array((np.ones(len(site), int), (site, distinct)), shape)
    return (holds @ holds.T).toarray()
