"""`oncofusion study`."""

import re
from pathlib import Path
from typing import Annotated

import typer

from oncofusion.errors import OncoFusionError
from oncofusion.terminal import (
    Delta,
    Epsilon,
    Manifest,
    Overwrite,
    Preset,
    Study,
    WithTrainingSites,
    Yes,
    confirm,
    print_table,
)
from oncofusion_server.cli.budget import print_preview
from oncofusion_server.cli.options import HOME, START_THE_SERVICE, Home, Site, open_home
lazy from oncofusion.study.plan import read_plan
lazy from oncofusion_server import operations
lazy from oncofusion_server.cli.status import print_standing, show_progress
lazy from oncofusion_server.home.standing import summary

study = typer.Typer(no_args_is_help=True, help="Start and follow studies, as the coordinator.")
_RESTARTS = "Every site must approve again, and training starts anew."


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
    epsilon: Epsilon = None,
    delta: Delta = 1e-5,
    home: Home = HOME,
) -> None:
    """Propose a study to the sites. It runs once all have approved."""

    opened = open_home(home)
    if model and (plan or preset):
        raise OncoFusionError("--model brings its own plan. Leave out --plan and --preset.")
    if epsilon and not model:
        raise OncoFusionError(
            "--epsilon goes with --model. For training, put [privacy] in the plan."
        )
    if model:
        proposed = operations.start_validation(
            opened, name, model, site or [], with_training_sites, epsilon, delta
        )
    else:
        proposed = operations.start(opened, name, read_plan(plan, preset=preset), site or [])
    if proposed.left_out:
        typer.echo(f"Left out, since they trained this model: {', '.join(proposed.left_out)}.")
    typer.echo(f"Proposed {name}. Each site's operator now runs: oncofusion site approve {name}")
    if not proposed.is_served:
        typer.echo(START_THE_SERVICE)


@study.command()
def budget(
    plan: Annotated[Path, typer.Argument(help="A plan with a [privacy] table.")],
    sites: Annotated[
        int | None, typer.Option(min=1, max=200, help="Training sites. Default: all enrolled.")
    ] = None,
    size: Annotated[
        list[str] | None,
        typer.Option(metavar="CANCERS:CONTROLS", help="Repeat for each training site."),
    ] = None,
    auroc: Annotated[
        float, typer.Option(min=0.5, max=0.999, help="With --size: the AUROC that you expect.")
    ] = 0.9,
    home: Home = HOME,
) -> None:
    """Show how a private plan would split each site's budget, and the precision that results."""
    settings = read_plan(plan)
    if settings.privacy is None:
        raise OncoFusionError(f"{plan}: no [privacy] table, so there is no budget to split.")
    sizes = [_controls_and_cancers(text) for text in size or []]
    if sites and sizes and len(sizes) not in (1, sites):
        raise OncoFusionError(f"Give --size once for all {sites} sites, or once for each.")
    sizes *= sites if sites and len(sizes) == 1 else 1
    stated = sizes or sites or operations.training_site_count(open_home(home), settings)
    print_preview(operations.preview_budget(settings, stated, auroc))


def _controls_and_cancers(text: str) -> tuple[int, int]:
    if not (found := re.fullmatch(r"(\d{1,7}):(\d{1,7})", text)):
        raise OncoFusionError(
            f"--size takes a site's cancers and controls, as in 120:300, not {text!r}."
        )
    return int(found[2]), int(found[1])


@study.command()
def status(
    name: Study,
    wait: Annotated[
        bool, typer.Option("--wait", help="Follow it until it ends. Fails unless it finishes.")
    ] = False,
    home: Home = HOME,
) -> None:
    """Show who is online, who has approved, the round, and the time left."""

    opened = open_home(home)
    if wait:
        show_progress(operations.follow(opened, name))
    standing = operations.standing(opened, name)
    print_standing(standing)
    credentials = operations.credentials(opened)
    if credentials.ends_soon:
        typer.echo(
            f"The certificate ends on {credentials.valid_until:%Y-%m-%d}. "
            "Run: oncofusion coordinator renew"
        )
    state = standing.status.state
    if state == "damaged" or (wait and state != "finished"):
        raise typer.Exit(1)


@study.command("list")
def list_studies(home: Home = HOME) -> None:
    """List all studies."""

    studies = operations.studies(open_home(home))
    print_table(("Study", "State"), [(name, summary(status)) for name, status in studies.items()])


@study.command()
def stop(name: Study, home: Home = HOME) -> None:
    """Halt a study, keeping its checkpoints."""

    operations.stop(open_home(home), name)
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

    if operations.resume(open_home(home), name, restart):
        typer.echo(f"Restarted {name}. {_RESTARTS}")
    else:
        typer.echo(f"Resumed {name}.")


@study.command()
def drop(name: Study, site: Site, yes: Yes = False, home: Home = HOME) -> None:
    """Go on without a site."""

    opened = open_home(home)
    confirm(f"{_RESTARTS} Drop {site}?", yes)
    operations.drop(opened, name, site)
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

    report = operations.fetch(open_home(home), name, out, overwrite, manifest)
    typer.echo(f"Report: {report}")


@study.command()
def purge(name: Study, yes: Yes = False, home: Home = HOME) -> None:
    """Delete a study's checkpoints and results. The audit log stays."""

    opened = open_home(home)
    operations.require_known(opened, name)
    confirm(f"Delete the checkpoints and results of {name}?", yes)
    operations.purge(opened, name)
    typer.echo(f"Purged {name}.")
