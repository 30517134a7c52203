"""Damaged copies of every kind of export end in values or in a clear error."""

import random
from contextlib import suppress

import pytest

from data.test_laboratory_exports import SIGNED, TABLES
from data.test_pipeline_outputs import CALLS, MAF, REGIONS, VCFS
from oncofusion.errors import OncoFusionError
from oncofusion_client.data.draft.whole import draft_layout
from oncofusion_client.data.folder import read_study_cohort
from oncofusion_client.data.reading_log import ReadingLog
from support.exports import tabs, vcf, write

PIECES = [
    *'\n\t,;" <>*%#-.:|/=',
    "",
    "A",
    "0",
    "1e99",
    "nan",
    "inf",
    "\0",
    "é",
    "\n\n",
    "LOD",
    "mg/L",
]
CALLED = {"format": "methylation_calls", "regions": "r.bed"}
KINDS = {
    **{name: ("t.txt", text, {}) for name, (_, text, _) in SIGNED.items()},
    **{name: ("t.csv", text, settings) for name, (text, settings, _) in TABLES.items()},
    **{name: ("A.vcf", vcf(own[0], *own[1]), {"format": "vcf"}) for name, own in VCFS.items()},
    **{name: (name, tabs(text), CALLED) for name, text in CALLS.items()},
    "maf": ("t.maf", MAF, {"format": "maf", "sequenced": "all"}),
    "regions": ("r.bed", REGIONS, {"file": "A.cov", **CALLED}),
}


def damaged(text, rng):
    for _ in range(rng.randint(1, 3)):
        lines = text.splitlines(True) or [""]
        # Most damage goes to the end, where the table is.
        at = len(text) - int(len(text) * rng.random() ** 2)
        match rng.randrange(6):
            case 0:
                text = text[:at]
            case 1:
                text = "".join(line for line in lines if rng.random() > 1 / len(lines))
            case 2:
                text += rng.choice(lines)
            case _:
                text = text[:at] + rng.choice(PIECES) + text[at + rng.randrange(4) :]
    return text


@pytest.mark.parametrize("kind", KINDS)
def test_damage_ends_in_values_or_a_clear_error(kind, tmp_path, rounds=25):
    name, text, settings = KINDS[kind]
    rng = random.Random(kind)
    for number in range(rounds):
        files = {"r.bed": REGIONS, "A.cov": tabs(CALLS["A.cov"])} if "regions" in settings else {}
        write(tmp_path, files | {name: damaged(text, rng)}, m={"file": name} | settings)
        try:
            cohort = read_study_cohort(tmp_path, report=ReadingLog())
        except OncoFusionError as error:
            assert str(tmp_path) in str(error) or "ids" in str(error) or "could be" in str(error)
        else:
            assert not (abs(cohort.measurements.assays["m"].values) > 1e38).any()
        if number % 5 == 0:
            with suppress(OncoFusionError):
                draft_layout(tmp_path)
