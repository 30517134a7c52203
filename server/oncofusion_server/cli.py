"""`oncofusion coordinator` and `oncofusion study`. Heavy imports wait until a command runs."""

import shutil
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from oncofusion.errors import OncoFusionError
from oncofusion.storage.files import output_folder
from oncofusion.terminal import (
    HealthPort,
    Manifest,
    Overwrite,
    Preset,
    SetAside,
    Study,
    WithTrainingSites,
    Yes,
    as_service,
    confirm,
    print_table,
)

if TYPE_CHECKING:
    from oncofusion_server.home import studies
    from oncofusion_server.home.home import CoordinatorHome

coordinator = typer.Typer(no_args_is_help=True, help="Create and serve a consortium.")
study = typer.Typer(no_args_is_help=True, help="Start and follow studies, as the coordinator.")
commands = typer.Typer()
commands.add_typer(coordinator, name="coordinator")
commands.add_typer(study, name="study")

Home = Annotated[
    Path,
    typer.Option(envvar="ONCOFUSION_COORDINATOR_HOME", help="The folder of the keys and studies."),
]
Site = Annotated[str, typer.Argument(help="The site's name.")]
HOME = Path("oncofusion-coordinator")
_RESTARTS = "Every site must approve again, and training starts anew."


def _open(folder: Path) -> "CoordinatorHome":
    from oncofusion_server.home.home import CoordinatorHome

    return CoordinatorHome(folder)


def _study(folder: Path, name: str) -> "studies.Study":
    from oncofusion_server.home import studies

    return studies.Study(_open(folder), name)


def _print_invitation(home: "CoordinatorHome") -> None:
    from oncofusion.security.identity import fingerprint

    typer.echo(f"The consortium's fingerprint: {fingerprint(home.invitation().authority)}")
    typer.echo(f"Send {home.invitation_file} to each site. It holds no secret.")


@coordinator.command()
def init(
    address: Annotated[str, typer.Option(help="HOST:PORT, as the sites will reach this machine.")],
    home: Home = HOME,
) -> None:
    """Create a consortium: its certificate authority, certificate and invitation."""
    from oncofusion.security.enrolment import Address
    from oncofusion_server.home.home import CoordinatorHome

    _print_invitation(CoordinatorHome.create(home, Address.parse(address)))


@coordinator.command()
def enrol(
    cards: Annotated[list[Path], typer.Argument(help="Each site's site-card.json.")],
    home: Home = HOME,
) -> None:
    """Admit sites. Confirm each fingerprint with its site."""
    from oncofusion.security.enrolment import SiteCard
    from oncofusion.security.identity import fingerprint

    opened = _open(home)
    for card in [SiteCard.load(path) for path in cards]:
        opened.enrol(card)
        typer.echo(f"Enrolled {card.name}: {fingerprint(card.public_key)}")


@coordinator.command()
def revoke(site: Site, home: Home = HOME) -> None:
    """Refuse a site's key, at once and for good."""
    _open(home).revoke(site)
    typer.echo(
        f"Revoked {site}. Its studies wait until you drop it, or enrol a new key and restart."
    )


@coordinator.command()
def renew(
    address: Annotated[str | None, typer.Option(help="A new HOST:PORT.")] = None,
    home: Home = HOME,
) -> None:
    """Renew the certificate. A running service takes it up, and sites need do nothing."""
    from oncofusion.security.enrolment import Address
    from oncofusion_server.home.certificates import expiry

    opened = _open(home)
    opened.renew(Address.parse(address) if address else opened.invitation().address)
    typer.echo(
        f"The certificate is valid until {expiry(opened.server_file.read_bytes()):%Y-%m-%d}."
    )
    if address:
        typer.echo("Restart the service. The sites must join again, for the new address.")
        _print_invitation(opened)


@coordinator.command()
def run(
    listen: Annotated[
        str | None, typer.Option(help="HOST:PORT to bind. Default: the invitation's port.")
    ] = None,
    home: Home = HOME,
    health_port: HealthPort = None,
) -> None:
    """Serve the sites, and run the studies that have been started."""
    from oncofusion.security.enrolment import Address

    opened = _open(home)
    with as_service(opened.service_lock):
        from oncofusion_server.network.service import run_coordinator

        run_coordinator(opened, Address.parse(listen) if listen else None, health_port)


@coordinator.command()
def sites(home: Home = HOME) -> None:
    """List the enrolled sites."""
    from oncofusion.security.identity import fingerprint

    opened = _open(home)
    keys = opened.members().keys
    rows = [
        (site, fingerprint(keys[site]), state) for site, state in opened.connections(keys).items()
    ]
    print_table(("Site", "Fingerprint", "Connection"), rows)


@coordinator.command()
def audit(set_aside: SetAside = False, home: Home = HOME) -> None:
    """Verify the coordinator's audit log, and list its events."""
    log = _open(home).audit
    if set_aside:
        log.set_aside()
    rows = [
        (
            entry["time"],
            entry["event"],
            entry.get("study") or entry.get("site") or entry.get("folder") or "",
        )
        for entry in log.entries()
    ]
    print_table(("Time", "Event", "Of"), rows)
    typer.echo("The chain is intact.")


@study.command()
def start(
    name: Study,
    plan: Annotated[Path | None, typer.Option(help="A plan, as a TOML file.")] = None,
    site: Annotated[
        list[str] | None, typer.Option(help="Repeat for each site. Default: all enrolled.")
    ] = None,
    preset: Preset = None,
    model: Annotated[
        Path | None, typer.Option(help="A finished model to validate, with no training.")
    ] = None,
    with_training_sites: WithTrainingSites = False,
    home: Home = HOME,
) -> None:
    """Propose a study to the sites. It runs once all have approved."""
    from oncofusion.study.plan import read_plan

    opened = _study(home, name)
    if model:
        from oncofusion_server.home.validating import start_validation

        if plan or preset:
            raise OncoFusionError("--model brings its own plan. Leave out --plan and --preset.")
        if left_out := start_validation(opened, model, site or [], with_training_sites):
            typer.echo(f"Left out, since they trained this model: {', '.join(left_out)}.")
    else:
        opened.start(read_plan(plan, preset=preset), site or list(opened.home.members().keys))
    typer.echo(f"Proposed {name}. Each site's operator now runs: oncofusion site approve {name}")
    if not opened.home.is_serving():
        typer.echo("The service is not running. Start it: oncofusion coordinator run")


@study.command()
def budget(
    plan: Annotated[Path, typer.Argument(help="A plan with a [privacy] table.")],
    sites: Annotated[
        int | None, typer.Option(min=1, max=200, help="Training sites. Default: all enrolled.")
    ] = None,
    home: Home = HOME,
) -> None:
    """Show how a private plan would split each site's budget, and the noise that results."""
    from oncofusion.study.plan import read_plan
    from oncofusion_server.regimes.private.preview import print_budget

    settings = read_plan(plan)
    if settings.privacy is None:
        raise OncoFusionError(f"{plan}: no [privacy] table, so there is no budget to split.")
    if sites is None:
        sites = len(_open(home).members().keys.keys() - settings.external_sites)
    print_budget(settings, sites)


@study.command()
def status(
    name: Study,
    wait: Annotated[
        bool, typer.Option("--wait", help="Follow it until it ends. Fails unless it finishes.")
    ] = False,
    home: Home = HOME,
) -> None:
    """Show who is online, who has approved, the round, and the time left."""
    from oncofusion_server.home.status import follow, print_status

    opened = _study(home, name)
    ended = follow(opened) if wait else None
    print_status(opened)
    if ended not in (None, "finished") or opened.status().state == "damaged":
        raise typer.Exit(1)


@study.command("list")
def list_studies(home: Home = HOME) -> None:
    """List all studies."""
    from oncofusion_server.home import studies
    from oncofusion_server.home.status import summary

    rows = [(item.name, summary(item)) for item in studies.Study.all(_open(home))]
    print_table(("Study", "State"), rows)


@study.command()
def stop(name: Study, home: Home = HOME) -> None:
    """Halt a study, keeping its checkpoints."""
    _study(home, name).stop()
    typer.echo(f"Stopped {name}. To go on: oncofusion study resume {name}")


@study.command()
def resume(
    name: Study,
    restart: Annotated[
        bool | None,
        typer.Option(help="Start anew. Default: only if a site's data have changed."),
    ] = None,
    home: Home = HOME,
) -> None:
    """Go on with a stopped or paused study."""
    opened = _study(home, name)
    if opened.status().data_changed if restart is None else restart:
        opened.restart()
        typer.echo(f"Restarted {name}. {_RESTARTS}")
    else:
        opened.resume()
        typer.echo(f"Resumed {name}.")


@study.command()
def drop(name: Study, site: Site, yes: Yes = False, home: Home = HOME) -> None:
    """Go on without a site."""
    opened = _study(home, name)
    confirm(f"{_RESTARTS} Drop {site}?", yes)
    opened.restart(without=site)
    typer.echo(f"Restarted {name} without {site}. {_RESTARTS}")


@study.command()
def fetch(
    name: Study,
    out: Annotated[Path, typer.Option(help="The folder for the report, results and model.")],
    manifest: Manifest = None,
    overwrite: Overwrite = False,
    home: Home = HOME,
) -> None:
    """Copy out a finished study's results."""
    from oncofusion_server.home.status import summary

    opened = _study(home, name)
    if opened.status().state != "finished":
        raise OncoFusionError(f"{name} has no results. Its state: {summary(opened)}")
    with output_folder(out, overwrite, [home]) as staging:
        shutil.copytree(opened.results, staging, dirs_exist_ok=True)
        if manifest:
            from oncofusion_server.report.manifest import read_manifest
            from oncofusion_server.report.page import write_report
            from oncofusion_server.results import Results

            results = Results.model_validate_json((staging / "results.json").read_bytes())
            write_report(results, staging, read_manifest(manifest))
    typer.echo(f"Report: {out / 'report.html'}")


@study.command()
def purge(name: Study, yes: Yes = False, home: Home = HOME) -> None:
    """Delete a study's checkpoints and results. The audit log stays."""
    opened = _study(home, name)
    opened.require_known()
    confirm(f"Delete the checkpoints and results of {name}?", yes)
    opened.purge()
    typer.echo(f"Purged {name}.")
