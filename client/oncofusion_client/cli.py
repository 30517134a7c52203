"""The hospital's commands. Heavy imports wait until a command runs."""

from pathlib import Path
from typing import Annotated

import typer

from oncofusion.errors import OncoFusionError
from oncofusion.terminal import Overwrite
from oncofusion_client.site_cli import site

commands = typer.Typer()
commands.add_typer(site, name="site")


@commands.command()
def predict(
    model: Annotated[Path, typer.Argument(help="The model folder of a finished study.")],
    site: Annotated[Path, typer.Argument(help="A site folder. Labels are not needed.")],
    out: Annotated[Path, typer.Option(help="The CSV file to write.")],
    overwrite: Overwrite = False,
) -> None:
    """Score the samples of a site folder with a trained model."""
    if out.resolve().parent in (site.resolve(), model.resolve()):
        raise OncoFusionError(f"{out} lies among the inputs. Choose an --out in another folder.")
    if out.is_dir():
        raise OncoFusionError(f"{out} is a folder. Give --out the name of a file.")
    if out.exists() and not overwrite:
        raise OncoFusionError(f"{out} already exists. Choose another --out, or add --overwrite.")
    from oncofusion_client.predict import predict_folder

    released, scored = predict_folder(model, site, out)
    typer.echo(f"Scored {scored:,} samples into {out}. For research only: not a diagnosis.")
    if released.synthetic:
        typer.echo("This model was trained on synthetic data, and says nothing about real people.")
