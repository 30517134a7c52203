"""Where a study stands, as text."""

from collections.abc import Iterable

import typer
from rich.console import Console
from rich.text import Text

from oncofusion.terminal import print_table
from oncofusion_server.cli.options import START_THE_SERVICE
from oncofusion_server.home.standing import SiteStanding, Standing, summary
from oncofusion_server.home.studies import Deliveries, Status


def show_progress(statuses: Iterable[Status]) -> None:
    with Console(stderr=True).status("") as line:
        for status in statuses:
            line.update(Text(summary(status)))


def print_standing(standing: Standing) -> None:
    status = standing.status
    typer.echo(f"{standing.name}: {summary(status)}")
    if status.state in ("purged", "damaged"):
        return
    if standing.sites is None:
        typer.echo(status.reason)
    elif standing.deliveries:
        _print_deliveries(standing, standing.sites, standing.deliveries)
    else:
        _print_progress(standing, standing.sites)
    if status.state == "finished":
        typer.echo(f"Next: oncofusion study fetch {standing.name} --out FOLDER")


def _print_progress(standing: Standing, sites: list[SiteStanding]) -> None:
    rows = [
        (
            site.name,
            site.connection,
            "yes" if site.has_approved else "not yet",
            "yes" if site.is_waited_for else "",
        )
        for site in sites
    ]
    print_table(("Site", "Connection", "Approved", "Waited for"), rows)
    if not standing.status.goes_on:
        typer.echo(f"To go on: oncofusion study resume {standing.name}, or drop a site.")
    elif not standing.is_served:
        typer.echo(START_THE_SERVICE)
    elif standing.status.retrying:
        typer.echo("It goes on by itself once that disk takes writes again.")


def _print_deliveries(
    standing: Standing, sites: list[SiteStanding], deliveries: Deliveries
) -> None:
    lacking = dict.fromkeys(deliveries.left, "no: it has left the study") | {
        site: f"not yet: {why}" if why else "not yet" for site, why in deliveries.owed.items()
    }
    rows = [(site.name, site.connection, lacking.get(site.name, "yes")) for site in sites]
    print_table(("Site", "Connection", "Has the results"), rows)
    if not deliveries.owed:
        return
    if standing.is_stopped:
        typer.echo(f"To go on sending the results: oncofusion study resume {standing.name}")
    elif not standing.is_served:
        typer.echo(START_THE_SERVICE)
    else:
        typer.echo("Each site gets the results as soon as it can take them.")
