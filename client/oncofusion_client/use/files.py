"""Using a model on files. Each returns a record, and prints and asks nothing."""

from dataclasses import dataclass
from pathlib import Path

from oncofusion.errors import OncoFusionError
from oncofusion.models.folder import read_model, save_model
from oncofusion.storage.files import output_folder, write_atomically
from oncofusion_client.use.recalibrate import Refitted, recalibrated
from oncofusion_client.use.trained import as_text, load_model


@dataclass(frozen=True)
class Scored:
    samples: int
    without_call: list[str]  # their ids
    is_synthetic: bool  # the model's training data
    reference_site: str | None  # whose controls the model's reference came from


def predict_into(
    out: Path, model: Path, site: Path, prevalence: float | None, explain: bool, overwrite: bool
) -> Scored:
    _require_room_for_a_table(out, [model, site], overwrite)
    trained = load_model(model)
    table = trained.predict(site, "all", prevalence, explain)
    out.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(out, as_text(table))
    first = table[table.model == trained.names[0]]
    released = trained.released
    without_call = [*first.sample_id[first.note != ""]]
    site_name = (
        released.reference.site if released.reference and released.reference.controls else None
    )
    return Scored(len(first), without_call, released.synthetic, site_name)


def recalibrate_into(out: Path, model: Path, site: Path, overwrite: bool) -> Refitted:
    with output_folder(out, overwrite, [model, site]) as staging:
        refitted = recalibrated(read_model(model), site)
        save_model(refitted.model, staging)
    return refitted


def _require_room_for_a_table(out: Path, inputs: list[Path], overwrite: bool) -> None:
    if {out.resolve(), out.resolve().parent} & {path.resolve() for path in inputs}:
        raise OncoFusionError(f"{out} lies among the inputs. Choose an --out in another folder.")
    if out.suffix.lower() in (".xlsx", ".xls", ".parquet", ".json"):
        raise OncoFusionError(f"{out}: the output is CSV, so end its name in .csv.")
    if out.is_dir():
        raise OncoFusionError(f"{out} is a folder. Give --out the name of a file.")
    if out.exists() and not overwrite:
        raise OncoFusionError(f"{out} already exists. Choose another --out, or add --overwrite.")
