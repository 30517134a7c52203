"""What a steward sees of a folder, and the names that sites agree on."""

import shutil

import numpy as np
import pandas as pd
import pytest
from pydantic import ValidationError

from oncofusion.errors import OncoFusionError
from oncofusion.preprocessing.names import Panel
from oncofusion.preprocessing.steps import NO_LIMIT
from oncofusion.study.plan import Plan
from oncofusion_client.data.draft.whole import draft_layout
from oncofusion_client.data.folder import read_cohort
from oncofusion_client.data.reading_log import ReadingLog
from oncofusion_client.home.data_check import check_folder
from oncofusion_client.local.limits import printed_limits
from oncofusion_client.use.trained import TrainedModel
from support.exports import cells, write
from support.helpers import command, edit, quick_plan, real_data, run


def hospital_export(folder):
    rng = np.random.default_rng(0)
    cancer = np.arange(40) % 2
    people = pd.DataFrame(
        {
            "Patient Name": [f"{'ABCDEFGH'[at % 8]}son, {'JKLMN'[at // 8]}o" for at in range(40)],
            "Lab no": [f"L{at}" for at in range(40)],
            "Diagnosis": np.where(cancer, "Carcinoma", "Healthy"),
            "Drawn": 20240100 + rng.integers(1, 29, 40),
            "Visit": 45300 + rng.integers(300, size=40),
            "Hospital number": 7_000_000 + rng.permutation(9000)[:40],
            "Grade": cancer * rng.integers(1, 4, 40),
            "Nodes": 1 + cancer * rng.integers(5, 9, 40),
            "CEA": rng.lognormal(cancer, 1).round(2),
        }
    )
    people.to_csv(folder / "cohort.csv", index=False)
    return people


def test_a_draft_takes_no_name_id_date_or_diagnosis_and_passes_its_check(tmp_path):
    people = hospital_export(tmp_path)
    results = pd.DataFrame(
        {
            "Specimen": [*people["Lab no"], "other"],
            "Test code": "AFP",
            "Reported value": np.arange(41) % 7 + 0.5,
            "Einheit": ["ng/mL", "ug/L"] * 20 + ["pg/mL"],
        }
    )
    results.to_csv(tmp_path / "protein_lis.csv", index=False)
    (tmp_path / "site.toml").write_text(command("site", "draft", tmp_path).stdout)
    check = check_folder(tmp_path)
    assert check.stops == []
    assert set(check.loaded.cohort.sample_ids) == set(people["Lab no"])
    assays = check.loaded.cohort.measurements.assays
    assert {name: own.markers for name, own in assays.items()} == {
        "cohort": ["CEA"],
        "protein": ["AFP (ng/mL)"],
    }


def test_a_draft_never_falls_back_on_names(tmp_path):
    hospital_export(tmp_path)[["Patient Name", "Diagnosis", "CEA"]].to_csv(
        tmp_path / "cohort.csv", index=False
    )
    with pytest.raises(OncoFusionError, match="names cannot be ids"):
        draft_layout(tmp_path)


def test_the_drafts_of_real_layouts_pass_their_checks(tmp_path):
    passed = 0
    for case in real_data("cases").iterdir():
        if case.name.startswith("study-"):
            continue
        folder = shutil.copytree(
            case, tmp_path / case.name, ignore=shutil.ignore_patterns("site.toml")
        )
        if not (draft := draft_layout(folder)).problems:
            (folder / "site.toml").write_text(draft.text)
            assert check_folder(folder).stops == [], case.name
            passed += 1
    assert passed >= 39


def test_site_check_lists_every_file_points_out_suspects_and_exports(tmp_path):
    (site := tmp_path / "site").mkdir()
    people = hospital_export(tmp_path).rename(columns={"Lab no": "sample_id"})
    people.assign(cancer=np.arange(40) % 2)[["sample_id", "cancer"]].to_csv(
        site / "samples.csv", index=False
    )
    measured = people[["sample_id", "CEA", "Drawn", "Hospital number"]].astype(str)
    measured.iloc[:3, 1] = ["<LOD", "OOR >", "<0.5"]
    for name in ("protein.csv", "protein2.csv", "old_results.csv", "extra.txt"):
        measured.to_csv(site / name, index=False)
    printed = command("site", "check", site, "--export", tmp_path / "out").stdout
    for line in (
        "Read: protein.csv",
        "Not read: protein2.csv: it looks like a stray table",
        "Not read: old_results.csv: it looks like a stray table",
        "Not read: extra.txt: neither its name",
        "'Drawn' looks like a date",
        "'Hospital number' looks like an id",
    ):
        assert line in printed
    assert read_cohort(tmp_path / "out").digest() == read_cohort(site).digest()
    assert pd.read_csv(tmp_path / "out/protein.csv").CEA[:3].tolist() == ["<LOD", ">ULOQ", "<0.5"]


def test_a_high_star_is_no_lower_limit(tmp_path):
    files = {"samples.csv": "sample_id,cancer\n" + "".join(f"{name},0\n" for name in "ABCDE")}
    files["t.csv"] = "sample_id,X\nA,*0.4\nB,*9000\nC,4\nD,5\nE,6\n"
    assert cells(write(tmp_path, files, protein={"file": "t.csv", "below": "*"})) == {
        "X": "<0.4 9000 4 5 6"
    }


def test_only_a_group_of_cells_sets_a_limit():
    printed = [[9000] * 4 + [2], [2] * 5, [0] * 5, [3] * 4 + [np.nan]]
    values = np.vstack([np.transpose(printed), np.full((95, 4), 50)]).astype(np.float32)
    censoring = -(np.arange(100)[:, None] < 5).astype(np.int8) * ~np.isnan(values)
    lower, upper = printed_limits(values, censoring, 5)
    assert lower.tolist() == [2, 2, -NO_LIMIT, -NO_LIMIT]
    assert (upper == NO_LIMIT).all()


def test_tumour_markers_match_under_their_other_names():
    union = Panel.union(
        [["OPN", "PRL (ng/mL)", "MUC16"], ["Osteopontin", "Prolactin (pg/mL)", "CA 125"]]
    )
    assert sorted(union.names) == ["MUC16", "OPN", "PRL (ng/mL)"]
    places, factors = union.locate(["osteopontin", "Prolactin (pg/mL)", "CA-125 (U/mL)"])
    assert [union.names[at] for at in places] == ["OPN", "PRL (ng/mL)", "MUC16"]
    assert factors.tolist() == pytest.approx([1, 1000, 1])
    both = Panel.union([["MUC16", "CA-125"], ["CA-125"]])
    assert both.repeated() is None
    assert Panel(["CA-125"]).locate(list(both.names))[0].tolist() == [0, -1]


def test_the_plans_dictionary_renames_and_converts(sites, baseline, tmp_path):
    def in_local_terms(rows):
        cea = rows.CEA.str.replace(
            r"[\d.]+", lambda found: f"{float(found[0]) * 1000:g}", regex=True
        )
        return rows.assign(CEA=cea).rename(columns={"CEA": "2039-6 (pg/mL)", "AFP": "Alpha FP"})

    edit(sites / "synthetic-b/protein.csv", in_local_terms)
    dictionary = {"CEA": {"loinc": "2039-6", "unit": "ng/mL"}, "AFP": {"synonyms": ["Alpha FP"]}}
    model = run(sites, tmp_path, quick_plan(models=["logistic"], dictionary=dictionary)).model
    scaling, plain = (own.recipe.modalities["protein"].scaling for own in (model, baseline.model))
    assert [name.removesuffix(" (ng/mL)") for name in scaling.markers] == plain.markers
    np.testing.assert_allclose(scaling.quartiles, plain.quartiles, rtol=0.3)
    scored = TrainedModel(model).predict(sites / "synthetic-b")
    assert any(name == "CEA (ng/mL)" for own in scored.drivers for name, _ in own)
    with pytest.raises(ValidationError, match="names both"):
        Plan(dictionary={"CEA": {}, "AFP": {"synonyms": ["cea"]}})


def test_a_unit_that_training_lacked_is_not_ignored(baseline, consortium):
    table = (
        pd.read_csv(consortium / "synthetic-a/protein.csv", index_col=0)
        .apply(pd.to_numeric, errors="coerce")
        .dropna(subset="CEA")[:2]
    )
    model = TrainedModel(baseline.model)
    named = table.rename(columns={"CEA": "CEA (ng/mL)"})
    assert model.predict(named).probability.equals(model.predict(table).probability)
    with pytest.raises(OncoFusionError, match="training named none"):
        model.predict(table.assign(CEA=table.CEA * 1000).rename(columns={"CEA": "CEA (pg/mL)"}))


def test_the_mark_of_synthetic_data_is_no_unread_table(consortium):
    report = ReadingLog()
    read_cohort(consortium / "synthetic-a", report=report)
    assert not [note for note in report.notes if "not read" in note]
