"""A study's status, in words."""

import time
from datetime import UTC, datetime, timedelta

import typer
from rich.console import Console
from rich.text import Text

from oncofusion.terminal import print_table
from oncofusion_server.home.certificates import expiry
from oncofusion_server.home.studies import APPROVAL, Study

_RENEWAL_NOTICE = timedelta(days=30)


def summary(study: Study) -> str:
    status = study.status()
    if status.state == "paused":
        return f"paused. {status.reason}"
    if status.state != "running":
        return status.state
    if status.stage != "training":
        return status.stage
    left = status.seconds_left
    time_left = f", at most {timedelta(seconds=round(left))} left" if left else ""
    return f"round {status.rounds_done + 1} of {status.rounds}{time_left}"


def print_status(study: Study) -> None:
    home, status, sites = study.home, study.status(), study.order().spec.sites
    typer.echo(f"{study.name}: {summary(study)}")
    if status.state == "purged":
        return
    rows = []
    for site, connection in home.connections(sites).items():
        awaited = site in status.awaited
        approval = "not yet" if awaited and status.stage == APPROVAL else "yes"
        rows.append(
            (site, connection, approval, "yes" if awaited and status.state == "running" else "")
        )
    print_table(("Site", "Connection", "Approved", "Waited for"), rows)
    if status.state == "finished":
        typer.echo(f"Next: oncofusion study fetch {study.name} --out FOLDER")
    elif status.state in ("paused", "stopped"):
        typer.echo(f"To go on: oncofusion study resume {study.name}, or drop a site.")
    elif not home.is_serving():
        typer.echo("The service is not running. Start it: oncofusion coordinator run")
    if (end := expiry(home.server_file.read_bytes())) < datetime.now(UTC) + _RENEWAL_NOTICE:
        typer.echo(f"The certificate ends on {end:%Y-%m-%d}. Run: oncofusion coordinator renew")


def follow(study: Study) -> str:
    """Returns the state that the study ends in."""
    with Console(stderr=True).status("") as line:
        while (state := study.status().state) in ("queued", "running"):
            line.update(Text(summary(study)))
            time.sleep(0.25)
    return state
