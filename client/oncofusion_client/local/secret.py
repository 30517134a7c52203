"""Random draws that repeat from run to run, yet which only this site can make."""

import hashlib
import json

import numpy as np

from oncofusion.seeds import stream
from oncofusion_client.data.cohort import Cohort

_MARKERS = 64  # of each modality. Their order of the patients is far beyond guessing


class Secret:
    """The same patients give the same draws, so a study that is run again shows nothing new.

    It rests on how markers rank the patients, which no unit and no order of a file changes.
    """

    def __init__(self, cohort: Cohort) -> None:
        digest = hashlib.sha256(json.dumps([*cohort.sample_ids, *cohort.cancer.tolist()]).encode())
        for _, assay in sorted(cohort.measurements.assays.items()):
            by_name = sorted(range(len(assay.markers)), key=assay.markers.__getitem__)
            kept = by_name[:: 1 + len(by_name) // _MARKERS]
            # The number in a censored cell must change nothing.
            values = np.where(assay.censoring[:, kept], np.nan, assay.values[:, kept])
            digest.update(np.argsort(values, axis=0, kind="stable").tobytes())
        self._seed = digest.hexdigest()

    def stream(self, *purpose: str | int) -> np.random.Generator:
        return stream(self._seed, *purpose)
