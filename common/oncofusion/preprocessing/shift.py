"""When a laboratory's scale is so far from the others' that it needs a reference of its own."""

from oncofusion.modalities import kind_of

# For the median marker, in deviations. Between real laboratories that agree it stays under 0.75.
PLAIN_SHIFT = 0.9
LEAST_CONTROLS = 5  # for a reference in a study, where the held-out figures show what it is worth
_LEAST_MARKERS = 3  # with fewer, a shift is as likely a wrong unit or another population


def can_be_referenced(modality: str, markers: int) -> bool:
    return kind_of(modality).has_laboratory_scale and markers >= _LEAST_MARKERS
