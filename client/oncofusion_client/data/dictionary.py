"""A site's markers under the names and units of the consortium's dictionary."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from oncofusion.errors import OncoFusionError, some
from oncofusion.preprocessing.measurements import Assay, Measurements
from oncofusion.preprocessing.names import Panel, with_unit_of
from oncofusion.study.plan import DictionaryEntry

Dictionary = Mapping[str, DictionaryEntry]


def in_agreed_names(measurements: Measurements, dictionary: Dictionary) -> Measurements:
    if not dictionary:
        return measurements
    assays = {name: _renamed(assay, dictionary) for name, assay in measurements.assays.items()}
    return replace(measurements, assays=assays)


def _renamed(assay: Assay, dictionary: Dictionary) -> Assay:
    """A column that names no unit is taken to be in the dictionary's."""
    markers = list(assay.markers)
    factors = np.ones(len(markers), np.float32)
    for name, entry in dictionary.items():
        places = sorted(set(assay.panel.locate(entry.names(name))[0].tolist()) - {-1})
        if len(places) > 1:
            raise OncoFusionError(
                f"By the plan's dictionary, {some(assay.markers[at] for at in places)} are all "
                f"{name!r}. Drop all but one in site.toml."
            )
        for at in places:
            own = with_unit_of(name, assay.markers[at])
            markers[at] = f"{name} ({entry.unit})" if entry.unit else own
            factors[at] = Panel([own]).locate([markers[at]])[1].item()
    values = assay.values * factors if (factors != 1).any() else assay.values
    return replace(assay, markers=markers, values=values)
