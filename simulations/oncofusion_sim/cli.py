"""The researcher's commands. Heavy imports wait until a command runs."""

from pathlib import Path
from typing import Annotated

import typer

from oncofusion.errors import OncoFusionError
from oncofusion.storage.files import output_folder
from oncofusion.terminal import (
    Delta,
    Epsilon,
    Manifest,
    ModelFolder,
    Overwrite,
    Preset,
    WithTrainingSites,
)
lazy from oncofusion.models.folder import read_model
lazy from oncofusion.study.plan import read_plan
lazy from oncofusion_server.report.manifest import read_manifest
lazy from oncofusion_server.report.terminal import print_summary, progress_bar
lazy from oncofusion_sim.forking import worker_context
lazy from oncofusion_sim.simulate import simulate as simulate_study
lazy from oncofusion_sim.simulate import site_folders
lazy from oncofusion_sim.split import split_cohort
lazy from oncofusion_sim.synthetic import write_consortium

commands = typer.Typer()


@commands.command()
def simulate(
    sites: Annotated[
        Path | None,
        typer.Argument(help="A folder with a folder per site. Default: a synthetic consortium."),
    ] = None,
    plan: Annotated[Path | None, typer.Option(help="A plan, as a TOML file.")] = None,
    out: Annotated[Path, typer.Option(help="The folder for the results.")] = Path("run"),
    seed: Annotated[
        int | None, typer.Option(min=0, max=2**63 - 1, help="Replaces the plan's seed.")
    ] = None,
    preset: Preset = None,
    manifest: Manifest = None,
    overwrite: Overwrite = False,
) -> None:
    """Run a whole study on this machine."""

    settings = read_plan(plan, seed, preset)
    with output_folder(out, overwrite, [sites] if sites else []) as staging:
        worker_context()

        genes = read_manifest(manifest) if manifest else {}
        if sites is None:
            sites = staging / "synthetic-data"
            write_consortium(sites, settings.seed)
        with progress_bar() as watch:
            outcome = simulate_study(site_folders(sites), settings, staging, watch)
        outcome.save(staging, genes)
    print_summary(outcome.results)
    typer.echo(f"Report: {out / 'report.html'}")


@commands.command()
def validate(
    model: ModelFolder,
    site: Annotated[Path, typer.Argument(help="A site folder with labels.")],
    out: Annotated[Path, typer.Option(help="The folder for the report and results.")],
    with_training_sites: WithTrainingSites = False,
    epsilon: Epsilon = None,
    delta: Delta = 1e-5,
    overwrite: Overwrite = False,
) -> None:
    """Test a finished model on one hospital's own patients, with no training."""

    given = read_model(model)
    sites = {site.resolve().name: site}
    with output_folder(out, overwrite, [model, site]) as staging:
        plan = given.validation_plan(sites, with_training_sites, epsilon, delta)
        outcome = simulate_study(sites, plan, staging, given=given)
        outcome.save(staging)
    print_summary(outcome.results)
    typer.echo(f"Report: {out / 'report.html'}")


@commands.command()
def split(
    cohort: Annotated[Path, typer.Argument(help="One site folder.")],
    out: Annotated[Path, typer.Option(help="The folder for the new site folders.")],
    by: Annotated[
        str | None, typer.Option(help="A column of samples.csv that names each sample's site.")
    ] = None,
    sites: Annotated[
        int | None, typer.Option(min=2, max=200, help="Deal patients into this many sites.")
    ] = None,
    dirichlet: Annotated[
        float | None,
        typer.Option(help="With --sites: skew the case mix. 0.3 is strong, and 10 is mild."),
    ] = None,
    seed: Annotated[int, typer.Option(min=0, help="Seeds the dealing.")] = 0,
    overwrite: Overwrite = False,
) -> None:
    """Deal one cohort into sites: by a column, evenly, or with skew."""
    if (by is None) == (sites is None):
        raise OncoFusionError("Give either --by COLUMN or --sites N.")
    if dirichlet is not None and (by or not 0 < dirichlet < 1e9):
        raise OncoFusionError("--dirichlet takes a number above 0, and goes with --sites.")

    with output_folder(out, overwrite, [cohort]) as staging:
        sizes = split_cohort(cohort, staging, by, sites or 0, dirichlet, seed)
    for site, size in sorted(sizes.items()):
        typer.echo(f"{out / site}: {size:,} samples")
