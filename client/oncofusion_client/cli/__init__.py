"""The commands that use a finished model. Heavy imports wait until a command runs."""

from pathlib import Path
from typing import Annotated
lazy import socket

import typer
lazy import uvicorn

from oncofusion.errors import some
from oncofusion.terminal import ModelFolder, Overwrite
from oncofusion_client.cli.site import site
lazy from oncofusion_client.use.files import predict_into, recalibrate_into
lazy from oncofusion_client.use.trained import load_model
lazy from oncofusion_client.web.page import page_app

commands = typer.Typer()
commands.add_typer(site, name="site")


@commands.command()
def predict(
    model: ModelFolder,
    site: Annotated[
        Path, typer.Argument(help="A site folder, or one table. Labels are not needed.")
    ],
    out: Annotated[Path, typer.Option(help="The CSV file to write.")],
    prevalence: Annotated[
        float | None, typer.Option(help="Such as 0.01. Default: the plan's.")
    ] = None,
    explain: Annotated[bool, typer.Option(help="Name the markers that drove each result.")] = True,
    overwrite: Overwrite = False,
) -> None:
    """Score samples with a trained model."""

    scored = predict_into(out, model, site, prevalence, explain, overwrite)
    if scored.without_call:
        typer.echo(f"No call for {some(scored.without_call)}: the note column says why.", err=True)
    typer.echo(f"Scored {scored.samples:,} samples into {out}. For research only: not a diagnosis.")
    if scored.reference_site:
        typer.echo(f"Values were read against the controls of {scored.reference_site}.")
    if scored.is_synthetic:
        typer.echo("This model was trained on synthetic data, and says nothing about real people.")


@commands.command()
def recalibrate(
    model: ModelFolder,
    site: Annotated[
        Path, typer.Argument(help="A site folder: 20 controls for a reference, 100 for thresholds.")
    ],
    out: Annotated[Path, typer.Option(help="The folder for the new model.")],
    overwrite: Overwrite = False,
) -> None:
    """Fit a model's scale and thresholds to a hospital's own controls."""

    refitted = recalibrate_into(out, model, site, overwrite)
    typer.echo(f"{refitted.sentence} Validate {out} on other patients than these.")


@commands.command()
def serve(
    model: ModelFolder,
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")] = 8642,
) -> None:
    """Score samples in a web page, on this machine only."""

    config = uvicorn.Config(
        page_app(load_model(model)), log_level="error", ws="none", proxy_headers=False
    )
    with socket.create_server(("127.0.0.1", port)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        typer.echo(f"Open http://127.0.0.1:{listener.getsockname()[1]}/ and press Ctrl-C to stop.")
        uvicorn.Server(config).run([listener])
