"""Which runs of patients a model may keep a digest of."""

import numpy as np

from oncofusion.record import Array

_BITS_BEYOND_GUESSING = 80


def is_beyond_guessing(surprisal: Array, identity: Array, minimum: int) -> bool:
    """Even for someone who knows the run's few rarest rows. Equal rows share an `identity`."""
    unknown_bits = np.sort(surprisal)[: 1 - minimum].sum()
    return unknown_bits >= _BITS_BEYOND_GUESSING and len(set(identity.tolist())) >= minimum
