"""A study's status, in words."""

import time
from datetime import UTC, datetime, timedelta

import typer
from rich.console import Console
from rich.text import Text

from oncofusion.terminal import print_table
from oncofusion_server.home.certificates import expiry
from oncofusion_server.home.studies import APPROVAL, Order, Status, Study

_RENEWAL_NOTICE = timedelta(days=30)
_SECONDS_BETWEEN_LOOKS = 0.25
_START_THE_SERVICE = "The service is not running. Start it: oncofusion coordinator run"


def summary(study: Study) -> str:
    status = study.status()
    if status.state in ("paused", "damaged"):
        return f"{status.state}. {status.reason}"
    if status.state != "running":
        return status.state
    if status.stage != "training":
        return status.stage
    left = status.seconds_left
    time_left = f", at most {timedelta(seconds=round(left))} left" if left else ""
    return f"round {status.rounds_done + 1} of {status.rounds}{time_left}"


def print_status(study: Study) -> None:
    status = study.status()
    typer.echo(f"{study.name}: {summary(study)}")
    if status.state in ("purged", "damaged"):
        return
    if order := Order.if_readable(study.order_file):
        connections = study.home.connections(order.spec.sites)
        if status.state == "finished":
            _print_deliveries(study, order, connections)
        else:
            _print_progress(study, status, connections)
    else:
        typer.echo(status.reason)
    if status.state == "finished":
        typer.echo(f"Next: oncofusion study fetch {study.name} --out FOLDER")
    end = expiry(study.home.server_file.read_bytes())
    if end < datetime.now(UTC) + _RENEWAL_NOTICE:
        typer.echo(f"The certificate ends on {end:%Y-%m-%d}. Run: oncofusion coordinator renew")


def _print_progress(study: Study, status: Status, connections: dict[str, str]) -> None:
    rows = []
    for site, connection in connections.items():
        awaited = site in status.awaited
        approval = "not yet" if awaited and status.stage == APPROVAL else "yes"
        rows.append(
            (site, connection, approval, "yes" if awaited and status.state == "running" else "")
        )
    print_table(("Site", "Connection", "Approved", "Waited for"), rows)
    if not status.goes_on:
        typer.echo(f"To go on: oncofusion study resume {study.name}, or drop a site.")
    elif not _is_served(study):
        typer.echo(_START_THE_SERVICE)
    elif status.retrying:
        typer.echo("It goes on by itself once that disk takes writes again.")


def _print_deliveries(study: Study, order: Order, connections: dict[str, str]) -> None:
    deliveries = study.deliveries()
    lacking = dict.fromkeys(deliveries.left, "no: it has left the study") | {
        site: f"not yet: {why}" if why else "not yet" for site, why in deliveries.owed.items()
    }
    rows = [(site, state, lacking.get(site, "yes")) for site, state in connections.items()]
    print_table(("Site", "Connection", "Has the results"), rows)
    if not deliveries.owed:
        return
    if order.wanted != "run":
        typer.echo(f"To go on sending the results: oncofusion study resume {study.name}")
    elif not _is_served(study):
        typer.echo(_START_THE_SERVICE)
    else:
        typer.echo("Each site gets the results as soon as it can take them.")


def follow(study: Study) -> str:
    """Returns the state that the study ends in, once the sites that are online have its results."""
    with Console(stderr=True).status("") as line:
        while (status := study.status()).goes_on or _is_delivering(study, status):
            line.update(Text(summary(study)))
            time.sleep(_SECONDS_BETWEEN_LOOKS)
    return status.state


def _is_delivering(study: Study, status: Status) -> bool:
    """A site that has refused the results may do so for days, so it is not waited for."""
    if status.state != "finished" or not study.has_work():
        return False
    owed = study.deliveries().owed
    keys = {site: key for site, key in study.order().spec.sites.items() if owed.get(site) == ""}
    return bool({"online", "unknown"} & set(study.home.connections(keys).values()))


def _is_served(study: Study) -> bool:
    """By the service, or by a run on stock Flower."""
    return study.home.is_serving() or study.is_conducted()
