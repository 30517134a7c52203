"""The genes of methylation probes, from an Illumina manifest."""

import csv
from itertools import dropwhile
from pathlib import Path

from oncofusion.errors import OncoFusionError

_GENES = "UCSC_RefGene_Name"


def read_manifest(path: Path) -> dict[str, str]:
    with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
        try:
            rows = csv.DictReader(dropwhile(lambda line: _GENES not in line, file), restval="")
            probe = next(
                (name for name in ("Name", "IlmnID") if name in (rows.fieldnames or ())), None
            )
            if probe is None or _GENES not in (rows.fieldnames or ()):
                raise OncoFusionError(f"{path}: no header with the columns Name and {_GENES}.")
            return {
                row[probe]: ", ".join(dict.fromkeys(row[_GENES].split(";")))
                for row in rows
                if row[_GENES]
            }
        except csv.Error as error:
            raise OncoFusionError(f"{path}: not valid CSV ({error}).") from None
