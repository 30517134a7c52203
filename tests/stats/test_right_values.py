"""Against R's pROC 1.18 and metafor 3.8."""

import math

import numpy as np
import pandas as pd
import pytest

from oncofusion.stats.estimates import Z95, Figure
from oncofusion.stats.meta import random_effects
from oncofusion.stats.roc import combined_areas, exact_auroc
from support.helpers import real_data


@pytest.fixture(scope="module")
def cancerseek():
    workbook = real_data("published/cancerseek/aar3247_tables_S1-S11.xlsx")
    sheets = pd.read_excel(workbook, ["Table S4", "Table S5"], header=2, engine="openpyxl")
    people = sheets["Table S4"].dropna(subset="Tumor type").set_index("Plasma sample ID #")
    omega = sheets["Table S5"].dropna(subset="Tumor type").set_index("Sample ID #")["Ω score"]
    return (
        people["CancerSEEK Logistic Regression Score"].to_numpy(float),
        pd.to_numeric(omega, errors="coerce").reindex(people.index).fillna(0).to_numpy(),
        (people["Tumor type"] != "Normal").to_numpy(int),
        np.arange(len(people)),
    )


def test_auroc_and_delong_variance(cancerseek):
    score, _, cancer, patient = cancerseek
    figure = exact_auroc(score, cancer, patient)
    assert len(score) == 1817
    assert figure.value == pytest.approx(0.9110181849, abs=1e-9)
    assert figure.variance == pytest.approx(4.54713753e-05, rel=1e-7)
    assert figure.value - Z95 * math.sqrt(figure.variance) == pytest.approx(0.8978016644, abs=1e-9)


def test_paired_delong(cancerseek):
    score, omega, cancer, patient = cancerseek
    assert exact_auroc(omega, cancer, patient).value == pytest.approx(0.7714677842, abs=1e-9)
    difference = combined_areas([score, omega], [1, -1], cancer, patient)
    assert difference.value / math.sqrt(difference.variance) == pytest.approx(14.18524934, abs=1e-6)


def test_random_effects():
    pairs = zip([0.743, 0.731, 0.828, 0.79, 0.86], [0.024, 0.03, 0.035, 0.02, 0.018], strict=True)
    meta = random_effects([Figure(value=v, variance=se**2, patients=100) for v, se in pairs])
    assert (meta.value, meta.low, meta.high) == pytest.approx(
        (0.792546, 0.713485, 0.854248), abs=2e-6
    )
    assert meta.tau2 == pytest.approx(0.095344, abs=2e-6)
    assert meta.i2 == pytest.approx(0.81263, abs=2e-5)
    assert meta.prediction_low < meta.low < meta.high < meta.prediction_high
