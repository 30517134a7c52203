"""Label words, percent, and tables with no rows."""

import numpy as np
import pandas as pd
import pytest

from oncofusion.errors import OncoFusionError
from oncofusion_client.data.folder import read_cohort, read_study_cohort
from oncofusion_client.use.trained import TrainedModel
from support.helpers import command, edit, quick_plan, run


def labelled(folder, cells, settings):
    ids = [f"s{at}" for at in range(len(cells))]
    pd.DataFrame({"sample_id": ids, "code": cells}).to_csv(folder / "samples.csv", index=False)
    pd.DataFrame({"sample_id": ids, "CEA": "9999.0"}).to_csv(folder / "protein.csv", index=False)
    (folder / "site.toml").write_text(
        f'[samples]\nfile = "samples.csv"\ncolumns = {{cancer = "code"}}\n{settings}'
    )
    return folder


@pytest.mark.parametrize(
    ("word", "control", "cancer"),
    [
        ("Z00.0", "Z00.0", "C50.0"),
        ("Z00", "z00", "Z00.0"),
        ("0.0", "0", "1"),
        ("0", "0.0", "10"),
        (" no  tumour", "No tumour", "tumour"),
    ],
)
def test_a_word_and_its_cell_are_compared_alike(tmp_path, word, control, cancer):
    labelled(tmp_path, [control, cancer], f'control_words = ["{word}"]\ncancer_words = ["*"]')
    assert read_cohort(tmp_path).cancer.tolist() == [0, 1]


def test_site_check_shows_which_words_became_which_class(tmp_path):
    cells = ["Z00.0"] * 6 + ["C50.0"] * 5 + ["Z00.8"]
    labelled(tmp_path, cells, 'control_words = ["Z00.0", "Z01"]\ncancer_words = ["*"]')
    printed = command("site", "check", tmp_path).stdout
    assert "controls: 'Z00.0' (6)\n  cancers: 'C50.0' (5), 'Z00.8' (1)" in printed
    assert "no label is 'Z01'" in printed


def test_a_word_of_both_classes_is_refused(tmp_path):
    labelled(tmp_path, ["1", "2"], 'control_words = ["1.0"]\ncancer_words = ["1", "2"]')
    with pytest.raises(OncoFusionError, match="line 2, column 'code': '1' matches both lists"):
        read_cohort(tmp_path)


def test_words_for_missing_and_where_match_their_numbers(tmp_path):
    settings = 'where = {code = ["1"]}\n[modalities.protein]\nfile = "protein.csv"\n'
    labelled(tmp_path, ["1.0", "1"], settings + 'missing = ["9999"]')
    values = read_cohort(tmp_path).measurements.assays["protein"].values
    assert values.shape == (2, 1) and np.isnan(values).all()


def methylation(folder, values):
    ids = pd.Index([f"s{at:03}" for at in range(len(values))], name="sample_id")
    pd.DataFrame({"cancer": 1}, ids).to_csv(folder / "samples.csv")
    pd.DataFrame(values, ids).add_prefix("cg").to_csv(folder / "methylation.csv")
    return read_cohort(folder).measurements.assays["methylation"].values


@pytest.mark.parametrize("markers", [1, 3, 30])
@pytest.mark.parametrize("in_percent", [1, 50, 99])
def test_rows_in_two_scales_are_refused(tmp_path, markers, in_percent):
    values = np.random.default_rng(0).beta(5, 8, (100, markers))
    values[:in_percent] *= 100
    with pytest.raises(OncoFusionError, match=r"methylation.csv.*'s\d+'.* Use one scale"):
        methylation(tmp_path, values)


@pytest.mark.parametrize("markers", [1, 3, 30])
@pytest.mark.parametrize("factor", [1, 100])
def test_one_scale_is_read_with_its_low_values(tmp_path, markers, factor):
    values = np.random.default_rng(0).beta(1, 6, (200, markers))
    values[0] = 0
    np.testing.assert_allclose(methylation(tmp_path, values * factor), values, rtol=1e-6)


def test_m_values_are_left_as_written(tmp_path):
    values = np.random.default_rng(0).normal(0, 3, (50, 5))
    np.testing.assert_allclose(methylation(tmp_path, values), values, rtol=1e-6)


def test_a_model_reads_each_sample_on_the_scale_that_it_stores(sites, baseline, tmp_path):
    fractions = pd.read_csv(sites / "synthetic-a/methylation.csv", index_col=0).iloc[:6]
    fractions.iloc[0] = fractions.iloc[0].clip(upper=0.009)  # in percent, it could be fractions
    percents = 100 * fractions
    for path in sites.glob("*/methylation.csv"):
        (100 * pd.read_csv(path, index_col=0)).to_csv(path)
    of_percents = TrainedModel(run(sites, tmp_path, quick_plan(models=["logistic"])).model)

    def scored(model, rows):
        return model.predict({"methylation": rows}, "logistic").probability.to_numpy()

    expected = scored(of_percents, percents)
    assert np.isfinite(expected).all()
    np.testing.assert_allclose(scored(of_percents, percents[:1]), expected[:1], atol=1e-6)
    np.testing.assert_allclose(scored(of_percents, fractions), expected, atol=1e-5)

    of_fractions = TrainedModel(baseline.model)
    np.testing.assert_allclose(
        scored(of_fractions, percents[1:2]), scored(of_fractions, fractions)[1:2], atol=1e-5
    )
    for model in (of_percents, of_fractions):
        with pytest.raises(OncoFusionError, match="Use one scale"):
            scored(model, pd.concat([fractions[:5], percents[5:]]))


@pytest.mark.parametrize(
    "text", ["sample_id,CEA,AFP", "Patient;CEA\r\n;\r\n\r\n", "sample_id,CEA\n,ng/mL\n"]
)
def test_a_table_with_no_rows_is_an_absent_modality(sites, text):
    site = sites / "synthetic-a"
    (site / "protein.csv").write_text(text)
    header_only = read_study_cohort(site).digest()
    (site / "protein.csv").unlink()
    assert header_only == read_study_cohort(site).digest()


def test_a_site_that_did_not_run_an_assay_takes_part(sites, tmp_path):
    edit(sites / "synthetic-b/protein.csv", lambda rows: rows[:0])
    results = run(sites, tmp_path, quick_plan(models=["logistic"])).results
    [absent] = [finding for finding in results.findings if finding.kind == "absent_modality"]
    assert absent.sites == ["synthetic-b"]
