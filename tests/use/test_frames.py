"""DataFrames and Parquet give what their CSV files give, and errors name the user's own rows."""

import numpy as np
import pandas as pd
import pytest

import oncofusion
from oncofusion.errors import OncoFusionError
from oncofusion_client.data.folder import read_cohort
from oncofusion_client.data.frames import Frames
from oncofusion_client.data.numbers import NumberReader

SAMPLES = pd.DataFrame({"cancer": [0, 1, 1], "age": [50, None, 61]}, index=["=a", "007", "c"])
PROTEIN = pd.DataFrame({"CEA": [1.234, np.nan, 3], "AFP": [7, 8, 9]}, index=SAMPLES.index)


def read(**tables):
    return read_cohort(Frames({"samples": SAMPLES} | tables, "north"))


@pytest.mark.parametrize(
    "protein",
    [
        PROTEIN,
        PROTEIN.T,
        PROTEIN.convert_dtypes(),
        PROTEIN.astype(object),
        PROTEIN.reset_index(names="sample_id"),
        PROTEIN.iloc[::-1],
    ],
)
def test_every_form_of_a_frame_reads_as_its_csv_does(protein, tmp_path):
    SAMPLES.to_csv(tmp_path / "samples.csv", index_label="sample_id")
    PROTEIN.to_csv(tmp_path / "protein.csv", index_label="sample_id")
    assert read(protein=protein).digest() == read_cohort(tmp_path).digest()


def test_the_users_frame_is_left_as_it_was():
    protein = PROTEIN.astype(np.float32)
    read(protein=protein)
    pd.testing.assert_frame_equal(protein, PROTEIN.astype(np.float32))


def test_parquet_numbers_never_become_text(tmp_path, monkeypatch):
    """As text, 1.234 would be 1234 to a site whose CSV files have decimal commas."""
    monkeypatch.setattr(NumberReader, "row", None)
    SAMPLES.to_csv(tmp_path / "samples.csv", index_label="sample_id")
    PROTEIN.fillna(-999).to_parquet(tmp_path / "protein.parquet")
    (tmp_path / "site.toml").write_text(
        '[[modalities.protein]]\nfile = "protein.parquet"\ndecimal = ","\nmissing = ["-999", "nd"]'
    )
    values = read_cohort(tmp_path).measurements.assays["protein"].values
    np.testing.assert_array_equal(values, PROTEIN.sort_index().to_numpy(np.float32))


@pytest.mark.parametrize(
    ("protein", "message"),
    [
        (PROTEIN.assign(AFP=[7, "high", 9]), "row '007', column 'AFP': 'high' is not a number"),
        (PROTEIN.assign(AFP=[7, 8, np.inf]), "row 'c', column 'AFP': 'inf' is not a number"),
        (PROTEIN.rename(index={"c": "d"}), "row 'd': not in the table of samples"),
        (PROTEIN.assign(sample_id=["c", "007", "c"]), "row 'c': the sample 'c' is already on row"),
        (PROTEIN.assign(cancer=1), "header, column 'cancer': belongs in the table of samples"),
        (PROTEIN.assign(cancer=1).T, "row 'cancer': 'cancer' cannot name a marker"),
    ],
)
def test_an_error_names_the_site_the_table_and_the_row(protein, message):
    with pytest.raises(OncoFusionError) as raised:
        read(protein=protein)
    assert f"Site 'north', table 'protein', {message}" in str(raised.value)


def test_a_study_on_frames_writes_no_row_and_equals_the_study_on_files(consortium, monkeypatch):
    plan = {"models": ["logistic"], "training": {"members": 2}}
    from_files = oncofusion.simulate(consortium, **plan)
    sites = {
        site.name: {path.stem: pd.read_csv(path) for path in site.glob("*.csv")}
        for site in consortium.iterdir()
    }
    for tables in sites.values():
        for table in tables.values():
            table["sample_id"] = "=" + table["sample_id"]
    monkeypatch.setattr(pd.DataFrame, "to_csv", None)
    from_frames = oncofusion.simulate(sites, **plan)
    assert list(from_frames.predictions.sample_id) == list("=" + from_files.predictions.sample_id)
    auroc = [
        study.results.models["logistic"].pooled["auroc"] for study in (from_files, from_frames)
    ]
    assert auroc[0].value == pytest.approx(auroc[1].value, abs=0.01)
