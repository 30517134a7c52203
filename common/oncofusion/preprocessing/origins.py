"""Tissues of origin: their synonyms, and those that only one sex can have."""

import re
from functools import lru_cache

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


_SYNONYMS = {
    "colorectum": "colorectal, colon, rectum, rectal, colon rectum, bowel, crc, coad, read",
    "esophagus": "oesophagus, esophageal, oesophageal, esca",
    "stomach": "gastric, stad",
    "liver": "hepatic, hepatocellular, hcc, lihc",
    "pancreas": "pancreatic, pancreatic ductal, pdac, paad",
    "lung": "pulmonary, nsclc, sclc, non small cell lung, small cell lung, luad, lusc",
    "breast": "mammary, brca",
    "ovary": "ovarian, ovaries, ov",
    "uterus": "uterine, endometrial, endometrium, ucec",
    "cervix": "cervical, cesc",
    "prostate": "prostatic, prad",
    "kidney": "renal, renal cell, rcc, kirc",
    "bladder": "urinary bladder, blca",
    "bile duct": "cholangiocarcinoma, biliary, chol",
    "head and neck": "head neck, hnscc, hnsc",
    "leukemia": "leukaemia",
}
_TISSUE = {word: tissue for tissue, words in _SYNONYMS.items() for word in words.split(", ")}
_FILLER = re.compile(r"\b(cancer|carcinoma|adenocarcinoma|tumou?r|of the)\b|[\W_]")
_MALE_BREAST_CANCERS = 0.01  # their share of all breast cancers


@lru_cache(maxsize=4096)
def origin_key(name: str) -> str:
    """`Colon cancer` and `CRC` have one key."""
    words = " ".join(_FILLER.sub(" ", name.casefold().replace("_", " ")).split())
    return _TISSUE.get(words, words) or name.casefold()


def possible_origins(origins: list[str], sex: Array) -> Array:
    """[samples, origins]: 0 where the patient's recorded sex rules the origin out, and else 1."""
    possible = np.ones((len(sex), len(origins)), np.float32)
    for index, origin in enumerate(origins):
        for only, pattern in _ONLY_IN.items():
            if pattern.search(origin.replace("_", " ")):
                possible[:, index] = (sex == only) | (sex == "")
        if origin_key(origin) == "breast":
            possible[sex == "male", index] = _MALE_BREAST_CANCERS
    return possible
