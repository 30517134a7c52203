import pytest

from oncofusion.errors import OncoFusionError
from oncofusion.security.audit import AuditLog


@pytest.fixture
def log(tmp_path):
    log = AuditLog(tmp_path / "audit.jsonl")
    for index in range(5):
        log.record("release", bytes=index)
    return log


@pytest.mark.parametrize("line", range(5))
@pytest.mark.parametrize("change", [lambda text: "", lambda text: text.replace("release", "pin")])
def test_an_edited_or_removed_line_stays_evident(log, line, change):
    lines = log.path.read_text().splitlines(keepends=True)
    lines[line] = change(lines[line])
    log.path.write_text("".join(lines))
    for _ in range(2):
        with pytest.raises(OncoFusionError, match="edited"):
            list(log.entries())
        log.record("release")


def test_a_crash_does_not_break_the_chain(log):
    head = log.path.with_suffix(".head")
    before = head.read_bytes()
    log.record("release")
    head.write_bytes(before)
    with log.path.open("a") as file:
        file.write('{"unfinished')
    assert len(list(log.entries())) == 6
    log.record("release")
    assert len(list(log.entries())) == 7
