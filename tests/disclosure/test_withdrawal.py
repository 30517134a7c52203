"""A site remembers whom its studies covered, so that no two differ by a few patients."""

import shutil
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

from disclosure.reading_probes import patients_between
from oncofusion.disclosure.overlaps import PATIENT, permitted_patients
from oncofusion.errors import OncoFusionError
from oncofusion.protocol.exchanges.deliver import Deliver
from oncofusion.protocol.exchanges.describe import Describe
from oncofusion.security.enrolment import Address, Invitation
from oncofusion.study.plan import Plan
from oncofusion_client import operations
from oncofusion_client.cli.render import notice_text
from oncofusion_client.cli.site import site as site_commands
from oncofusion_server.home import certificates
from support.consortia import write_sites
from support.helpers import edit, read_text_table
from support.hospitals import approve_all, ask, conduct, make_homes, propose, spec_of
from support.plans import BRIEF

K = 5


@pytest.fixture
def homes(tmp_path):
    write_sites(tmp_path / "data", np.random.default_rng(0), [(40, 60)] * 3, gap=2)
    for at, name in enumerate("abc"):
        (tmp_path / f"data/s{at:02}").rename(tmp_path / "data" / name)
    homes = make_homes(tmp_path / "data", tmp_path)
    invitation = Invitation(
        address=Address.parse("127.0.0.1:1"), authority=certificates.new_authority()[1]
    )
    operations.join(homes["a"], invitation)
    return homes


def described(homes, name, attempt=0):
    spec = spec_of(homes, Plan(describe_only=True), name).changed(attempt=attempt)
    return ask(homes["a"], spec, Describe(mask_keys=approve_all(homes, spec))).model_dump()


def classes(description):
    return description["cohort_counts"]["cancers"], description["cohort_counts"]["controls"]


def finish(homes, name):
    spec = spec_of(homes, BRIEF, name)
    approve_all(homes, spec)
    conduct(homes, spec, restarting=False)
    ask(homes["a"], spec, Deliver(files={"report.html": b"", "model/model.json": b""}))


def test_a_restart_after_an_exclusion_leaves_out_others_and_says_so(homes):
    first = described(homes, "s")
    operations.exclude(homes["a"], {"s00-00003"}, even_if_absent=False)
    spec = spec_of(homes, Plan(describe_only=True)).changed(attempt=1)
    propose(homes["a"], spec)
    assert "9 of your patients stay out" in notice_text(operations.proposal(homes["a"], "s").notice)
    second = described(homes, "s", attempt=1)
    assert patients_between(first, second) == 2 * K
    assert classes(second) == (35, 55)  # so that the counts do not give the diagnosis
    operations.purge(homes["a"], "s")
    np.testing.assert_equal(described(homes, "t")["assays"], second["assays"])


def add_patients(count):
    def change(rows):
        added = rows.iloc[:count].copy()
        added["sample_id"] += "-new"
        for column in added.columns.difference(["sample_id", "cancer"]):
            added[column] = (added[column].astype(float) * 0.7 + 0.1).astype(str)
        return rows.merge(added, how="outer")

    return change


def rename(rows):
    return rows.assign(sample_id="new-" + rows.sample_id)


def correct_a_value(rows):
    rows.iloc[0, 1] = "1"
    return rows


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (add_patients(2), (40, 60)),
        (add_patients(12), (52, 60)),
        (rename, (40, 60)),
        (lambda rows: rename(rows).iloc[1:], (35, 55)),
        (lambda rows: rows.iloc[12:], (28, 60)),
        (correct_a_value, (35, 55)),
    ],
    ids=["two join", "twelve join", "new ids", "new ids and one gone", "twelve gone", "corrected"],
)
def test_changed_files(change, expected, homes, tmp_path):
    described(homes, "s")
    for path in (tmp_path / "data/a").glob("*.csv"):
        edit(path, change)
    assert classes(described(homes, "t")) == expected


def test_exclude_names_the_studies_and_removes_predictions(homes):
    finish(homes, "done")
    described(homes, "glance")
    home = homes["a"]
    path = home.study_folder("done") / "predictions.csv"
    before = read_text_table(path)
    printed = (
        CliRunner().invoke(site_commands, ["exclude", "s00-00003", "--home", home.folder]).output
    )
    assert [line.split() for line in printed.splitlines()[2:4]] == [
        ["done", "yes", "1", str(home.study_folder("done") / "model")],
        ["glance", "no", "0", "none", "here"],
    ]
    assert read_text_table(path).equals(
        before[before.sample_id != "s00-00003"].reset_index(drop=True)
    )
    assert not operations.exclude(home, {"never here"}, even_if_absent=True).uses


def test_a_study_from_before_sites_remembered_is_known_by_its_predictions(homes):
    finish(homes, "old")
    shutil.rmtree(homes["a"].folder / "covered")
    [use] = operations.exclude(homes["a"], {"s00-00003"}, even_if_absent=False).uses
    assert (use.study, use.removed_samples) == ("old", 1)
    cancers, controls = classes(described(homes, "new"))
    assert 40 - cancers >= K and 60 - controls >= K - 1


def test_a_damaged_record_stops_new_studies_but_no_withdrawal(homes):
    finish(homes, "done")
    home = homes["a"]
    [path] = (home.folder / "covered").iterdir()
    path.write_text("{")
    withdrawal = operations.exclude(home, {"s00-00003"}, even_if_absent=False)
    assert withdrawal.damaged == [path] and withdrawal.uses[0].removed_samples == 1
    propose(home, spec_of(homes, BRIEF, "next"))
    with pytest.raises(OncoFusionError, match="Restore it from a backup"):
        operations.proposal(home, "next")


@given(st.lists(st.sets(st.integers(0, 79), max_size=12), min_size=2, max_size=5))
def test_whatever_is_asked_no_sum_of_releases_isolates_a_few(absences):
    everyone = np.zeros(80, PATIENT)
    everyone["by_id"] = everyone["by_values"] = np.arange(80)
    everyone["cancer"] = np.arange(80) % 2
    released = []
    for absent in absences:
        now = np.delete(everyone, sorted(absent))
        released.append(now[permitted_patients(now, released, K)])
    covers = np.array([np.isin(everyone, own) for own in released])
    for first, second in combinations(covers, 2):
        assert not 0 < np.count_nonzero(first != second) < K
    signatures = np.vstack([covers, everyone["cancer"]])[:, covers.any(axis=0)]
    assert np.unique(signatures, axis=1, return_counts=True)[1].min() >= K
