"""Tissues of origin that only one sex can have."""

import re

import numpy as np

from oncofusion.record import Array

_ONLY_IN = {
    "female": re.compile(
        r"\b(ovar(y|ies|ian)|uter(us|ine)|endometri|cervi(x|cal)|vulv|vagin|fallopian"
        r"|(ov|ucec|ucs|cesc)\b)",
        re.IGNORECASE,
    ),
    "male": re.compile(
        r"\b(prostat|test(is|es|icle|icular)|peni(s|le)|(prad|tgct)\b)", re.IGNORECASE
    ),
}


def possible_origins(origins: list[str], sex: Array) -> Array:
    """[samples, origins], False where the patient's recorded sex rules the origin out."""
    possible = np.ones((len(sex), len(origins)), bool)
    for index, origin in enumerate(origins):
        for only, pattern in _ONLY_IN.items():
            if pattern.search(origin.replace("_", " ")):
                possible[:, index] = (sex == only) | (sex == "")
    return possible
