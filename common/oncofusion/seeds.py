"""Named random streams, so that a run repeats and one site never shifts another's draws."""

import hashlib
import json

import numpy as np


def stream(*names: str | int) -> np.random.Generator:
    digest = hashlib.sha256(json.dumps(names).encode()).digest()
    return np.random.default_rng(int.from_bytes(digest))
