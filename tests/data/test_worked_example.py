"""The manual's way from a laboratory system's export to the tables as read."""

import re
from pathlib import Path

from support.helpers import command

PAGE = Path(__file__).parents[2] / "docs/data.md"


def test_it_gives_the_table_that_the_manual_shows(tmp_path):
    section = PAGE.read_text().partition("## A laboratory system's export")[2].partition("\n## ")[0]
    *inputs, shown = re.findall(r"```\w+\n(.*?)```", section, re.DOTALL)
    (site := tmp_path / "site").mkdir()
    for name, text in zip(("lis.csv", "patients.csv", "site.toml"), inputs, strict=True):
        (site / name).write_text(text)
    command("site", "check", site, "--export", tmp_path / "out", check=False)
    assert (tmp_path / "out/protein.csv").read_text() == shown
    assert "S001,S001,1,Colorectum,,,62" in (tmp_path / "out/samples.csv").read_text()
