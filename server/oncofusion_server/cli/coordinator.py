"""`oncofusion coordinator`."""

from pathlib import Path
from typing import Annotated

import typer

from oncofusion.terminal import (
    HealthPort,
    SetAside,
    as_service,
    print_table,
)
from oncofusion_server.cli.options import HOME, Home, Site, open_home
lazy from oncofusion.security.enrolment import Address, SiteCard
lazy from oncofusion_server import operations
lazy from oncofusion_server.network.service import run_coordinator
lazy from oncofusion_server.operations import Credentials

coordinator = typer.Typer(no_args_is_help=True, help="Create and serve a consortium.")


def _print_invitation(credentials: Credentials) -> None:
    typer.echo(f"The consortium's fingerprint: {credentials.fingerprint}")
    typer.echo(f"Send {credentials.invitation_file} to each site. It holds no secret.")


@coordinator.command()
def init(
    address: Annotated[str, typer.Option(help="HOST:PORT, as the sites will reach this machine.")],
    home: Home = HOME,
) -> None:
    """Create a consortium: its certificate authority, certificate and invitation."""

    _print_invitation(operations.create(home, Address.parse(address)))


@coordinator.command()
def enrol(
    cards: Annotated[list[Path], typer.Argument(help="Each site's site-card.json.")],
    home: Home = HOME,
) -> None:
    """Admit sites. Confirm each fingerprint with its site."""

    opened = open_home(home)
    for card in [SiteCard.load(path) for path in cards]:
        member = operations.enrol(opened, card)
        typer.echo(f"Enrolled {member.name}: {member.fingerprint}")


@coordinator.command()
def revoke(site: Site, home: Home = HOME) -> None:
    """Refuse a site's key, at once and for good."""

    operations.revoke(open_home(home), site)
    typer.echo(
        f"Revoked {site}. Its studies wait until you drop it, or enrol a new key and restart."
    )


@coordinator.command()
def renew(
    address: Annotated[str | None, typer.Option(help="A new HOST:PORT.")] = None,
    home: Home = HOME,
) -> None:
    """Renew the certificate. A running service takes it up, and sites need do nothing."""

    credentials = operations.renew(open_home(home), Address.parse(address) if address else None)
    typer.echo(f"The certificate is valid until {credentials.valid_until:%Y-%m-%d}.")
    if address:
        typer.echo("Restart the service. The sites must join again, for the new address.")
        _print_invitation(credentials)


@coordinator.command()
def run(
    listen: Annotated[
        str | None, typer.Option(help="HOST:PORT to bind. Default: the invitation's port.")
    ] = None,
    home: Home = HOME,
    health_port: HealthPort = None,
) -> None:
    """Serve the sites, and run the studies that have been started."""

    opened = open_home(home)
    with as_service(opened.service_lock):
        run_coordinator(opened, Address.parse(listen) if listen else None, health_port)


@coordinator.command()
def sites(home: Home = HOME) -> None:
    """List the enrolled sites."""

    members = operations.members(open_home(home))
    rows = [(member.name, member.fingerprint, member.connection) for member in members]
    print_table(("Site", "Fingerprint", "Connection"), rows)


@coordinator.command()
def audit(set_aside: SetAside = False, home: Home = HOME) -> None:
    """Verify the coordinator's audit log, and list its events."""

    rows = [
        (
            entry["time"],
            entry["event"],
            entry.get("study") or entry.get("site") or entry.get("folder") or "",
        )
        for entry in operations.audit_entries(open_home(home), set_aside)
    ]
    print_table(("Time", "Event", "Of"), rows)
    typer.echo("The chain is intact.")
