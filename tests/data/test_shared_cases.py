"""Small exports with invented values in real tools' layouts, each with its right values."""

import re
import shutil

import numpy as np
import pytest

from oncofusion.errors import OncoFusionError
from oncofusion.preprocessing.steps import Transforming
from oncofusion.study.plan import read_plan
from oncofusion_client.data.folder import read_cohort
from support.helpers import real_data, run

# Their layouts have signatures, so they must also be read with no site.toml.
SIGNED = (
    "biocrates",
    "geo-",
    "nightingale",
    "olink",
    "omop",
    "pyradiomics",
    "redcap",
    "somascan",
    "xponent",
)
SIGNED += ("bioplex-oor", "detection-p")


def differences(folder):
    cohort = read_cohort(folder)
    rows = re.findall(
        r"^\| (\w+) \| (.+?) \| (.+?) \| (.+?) \|", (folder / "EXPECTED.md").read_text(), re.M
    )
    assert rows[1:]
    for modality, marker, sample, right in rows[1:]:
        assay = cohort.measurements.assays[modality]
        if assay.panel.locate([marker])[0] < 0:
            found = "absent"
        else:
            value, side = (
                own[cohort.sample_ids == sample].item() for own in assay.columns([marker])
            )
            found = "missing" if np.isnan(value) else f"{['', '>', '<'][side]}{value:.6g}"
        allowed = {"below the limit": ["<0"], "above the limit": [">0"], "0.4": ["0.4", "<0.4"]}
        if found not in (allowed.get(right, [right]) if "bioplex" in folder.name else [right]):
            yield folder.name, marker, sample, right, found


def test_every_site_gives_its_right_values(tmp_path):
    wrong = []
    for case in sorted(real_data("cases").iterdir()):
        if not case.name.startswith("study-"):
            wrong += differences(case)
        if case.name.startswith(SIGNED):
            bare = shutil.copytree(
                case, tmp_path / case.name, ignore=shutil.ignore_patterns("site.toml")
            )
            wrong += differences(bare)
    assert wrong == []


def study(name, out):
    folder = real_data(f"cases/study-{name}")
    return run(folder, out, read_plan(folder / "plan.toml"))


@pytest.mark.parametrize("name", ["bioplex-star", "lod-word-on-npx", "npx-logged-twice"])
def test_no_one_cell_spoils_a_study(name, tmp_path):
    outcome = study(name, tmp_path)
    areas = [site["auroc"].value for site in outcome.results.models["logistic"].sites.values()]
    assert areas == pytest.approx([0.855, 0.905, 0.815], abs=0.05)
    transforms = outcome.model.recipe.modalities["protein"].scaling.step(Transforming).transform
    assert transforms.tolist() == ([0, 0] if "npx" in name else [1, 1])


def test_m_values_at_one_site_stop_the_study(tmp_path):
    with pytest.raises(OncoFusionError, match=r"At 'c', methylation .* M-values"):
        study("m-values-at-one-site", tmp_path)
