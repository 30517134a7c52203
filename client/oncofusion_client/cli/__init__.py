"""The commands that use a finished model. Heavy imports wait until a command runs."""

from pathlib import Path
from typing import Annotated

import typer

from oncofusion.errors import OncoFusionError, some
from oncofusion.storage.files import output_folder, write_atomically
from oncofusion.terminal import ModelFolder, Overwrite
from oncofusion_client.cli.site import site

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
    if {out.resolve(), out.resolve().parent} & {site.resolve(), model.resolve()}:
        raise OncoFusionError(f"{out} lies among the inputs. Choose an --out in another folder.")
    if out.suffix.lower() in (".xlsx", ".xls", ".parquet", ".json"):
        raise OncoFusionError(f"{out}: the output is CSV, so end its name in .csv.")
    if out.is_dir():
        raise OncoFusionError(f"{out} is a folder. Give --out the name of a file.")
    if out.exists() and not overwrite:
        raise OncoFusionError(f"{out} already exists. Choose another --out, or add --overwrite.")
    from oncofusion_client.use.trained import as_text, load_model

    trained = load_model(model)
    table = trained.predict(site, "all", prevalence, explain)
    out.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(out, as_text(table))
    first = table[table.model == trained.names[0]]
    if len(refused := first.sample_id[first.note != ""]):
        typer.echo(f"No call for {some(refused)}: the note column says why.", err=True)
    typer.echo(f"Scored {len(first):,} samples into {out}. For research only: not a diagnosis.")
    if trained.released.synthetic:
        typer.echo("This model was trained on synthetic data, and says nothing about real people.")


@commands.command()
def recalibrate(
    model: ModelFolder,
    site: Annotated[Path, typer.Argument(help="A site folder with 100 or more controls.")],
    out: Annotated[Path, typer.Option(help="The folder for the new model.")],
    overwrite: Overwrite = False,
) -> None:
    """Fit a model's thresholds to a hospital's own controls."""
    from oncofusion.models.folder import read_model, save_model
    from oncofusion_client.use.recalibrate import recalibrated

    with output_folder(out, overwrite, [model, site]) as staging:
        fitted = recalibrated(read_model(model), site)
        save_model(fitted, staging)
    typer.echo(
        f"{fitted.card.doubts[-1].partition('.')[0]}. Validate {out} on other patients than these."
    )


@commands.command()
def serve(
    model: ModelFolder,
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")] = 8642,
) -> None:
    """Score samples in a web page, on this machine only."""
    import socket

    import uvicorn

    from oncofusion_client.use.trained import load_model
    from oncofusion_client.web.page import page_app

    config = uvicorn.Config(
        page_app(load_model(model)), log_level="error", ws="none", proxy_headers=False
    )
    with socket.create_server(("127.0.0.1", port)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        typer.echo(f"Open http://127.0.0.1:{listener.getsockname()[1]}/ and press Ctrl-C to stop.")
        uvicorn.Server(config).run([listener])
