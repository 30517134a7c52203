"""A synthetic consortium with matched methylation, mutation and protein data.

The numbers come from a model of the biology and the assays, not from any patient. A tumour sheds
DNA into plasma, more at later stages; sequencing samples that DNA; and each assay has its own
false alarms.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.special import expit

from oncofusion.record import Array
from oncofusion.seeds import stream
from oncofusion.storage.files import write_table
from oncofusion_client.data.discovery import SYNTHETIC_MARK

_TYPES = np.array(["Breast", "Colorectum", "Liver", "Lung", "Ovary", "Pancreas"])
_SHEDDING = np.array([-0.5, 0.1, 0.4, 0.0, 0.1, -0.1])  # log10, by type
_STAGES = np.array(["I", "II", "III", "IV"])
_TUMOUR_FRACTION = np.array([-3.1, -2.6, -2.1, -1.5])  # median log10, by stage
_GENES = ["APC", "CTNNB1", "DNMT3A", "EGFR", "KRAS", "PIK3CA", "SMAD4", "TET2", "TP53"]
_DRIVER_CHANCE = np.array(  # [types, genes]
    [
        [0.02, 0.01, 0.01, 0.02, 0.01, 0.35, 0.01, 0.01, 0.35],
        [0.75, 0.05, 0.01, 0.02, 0.42, 0.20, 0.12, 0.01, 0.60],
        [0.02, 0.28, 0.01, 0.01, 0.02, 0.02, 0.01, 0.01, 0.30],
        [0.04, 0.03, 0.02, 0.15, 0.25, 0.06, 0.03, 0.02, 0.55],
        [0.02, 0.03, 0.01, 0.01, 0.08, 0.08, 0.01, 0.01, 0.85],
        [0.02, 0.01, 0.01, 0.01, 0.88, 0.03, 0.25, 0.01, 0.65],
    ]
)
_CLONAL_CHANCE = np.array([0, 0, 0.2, 0, 0.01, 0, 0, 0.08, 0.04])  # haematopoiesis, at age 60
_PROTEINS = ["AFP", "CA 15-3", "CA-125", "CA19-9", "CEA", "CYFRA 21-1", "HE4", "IL-6", "OPN"]
_PROTEIN_MEDIAN = np.array([3.0, 14.0, 12.0, 10.0, 1.8, 1.4, 50.0, 2.0, 45.0])
_SECRETION_CHANCE = np.array(  # [types, proteins]
    [
        [0.0, 0.4, 0.1, 0.0, 0.2, 0.1, 0.0, 0.2, 0.2],
        [0.0, 0.0, 0.1, 0.3, 0.6, 0.2, 0.0, 0.3, 0.4],
        [0.6, 0.0, 0.2, 0.2, 0.1, 0.1, 0.0, 0.4, 0.5],
        [0.0, 0.1, 0.2, 0.1, 0.4, 0.6, 0.2, 0.4, 0.4],
        [0.0, 0.2, 0.8, 0.1, 0.1, 0.2, 0.7, 0.3, 0.3],
        [0.0, 0.1, 0.3, 0.8, 0.3, 0.2, 0.0, 0.3, 0.5],
    ]
)
_REGIONS = 30
_FAILED_ASSAYS = 0.05
_REPEATED = 0.08
_BENIGN_DISEASE = 0.1


@dataclass(frozen=True)
class _Site:
    name: str
    patients: int
    cancer_share: float
    coverage: float
    depth: float


_SITES = (
    _Site("synthetic-a", 620, 0.45, 900, 3000),
    _Site("synthetic-b", 480, 0.60, 600, 5000),
    _Site("synthetic-c", 420, 0.35, 1200, 2000),
    _Site("synthetic-d", 300, 0.50, 400, 2500),
)


@dataclass(frozen=True)
class _People:
    """An entry per patient. `of_sample` says whose each sample is."""

    cancer: Array
    kind: Array
    stage: Array
    female: Array
    age: Array
    of_sample: Array
    tumour_fraction: Array  # per sample


def write_consortium(folder: Path, seed: int, scale: float = 1.0) -> None:
    """A folder per site. `scale` multiplies the number of patients."""
    biology = stream(seed, "synthetic biology")
    baseline = biology.normal(-4.2, 0.5, _REGIONS)
    shared = biology.random(_REGIONS) < 0.3
    methylated = np.where(shared | (biology.random((len(_TYPES), _REGIONS)) < 0.2), 0.8, 0.05)
    for site in _SITES:
        rng = stream(seed, "synthetic", site.name)
        people = _people(site, round(site.patients * scale), rng)
        samples = len(people.of_sample)
        coverage = rng.lognormal(np.log(site.coverage), 0.5, samples).round() + 1
        depth = rng.lognormal(np.log(site.depth), 0.5, samples).round() + 1
        variation = rng.lognormal(np.log(0.08), 0.4, samples)
        assays = {
            "methylation": (
                [f"region_{index + 1:02}" for index in range(_REGIONS)],
                _methylation(people, baseline, methylated, coverage, rng),
            ),
            "mutation": (_GENES, _mutation(people, depth, rng)),
            "protein": (_PROTEINS, _protein(people, variation, rng)),
        }
        quality = {"methylation.coverage": coverage, "mutation.depth": depth}
        quality["protein.cv"] = variation.round(3)
        _write_site(folder / site.name, people, assays, quality, rng)


def _people(site: _Site, count: int, rng: np.random.Generator) -> _People:
    cancer = rng.random(count) < site.cancer_share
    kind = rng.choice(len(_TYPES), count, p=rng.dirichlet(np.full(len(_TYPES), 12)))
    stage = rng.choice(len(_STAGES), count, p=rng.dirichlet([12, 12, 10, 6]))
    female = (cancer & np.isin(_TYPES[kind], ["Breast", "Ovary"])) | (rng.random(count) < 0.45)
    age = rng.normal(np.where(cancer, 64, 60), 10).clip(25, 90).round()
    of_sample = np.sort(np.append(np.arange(count), np.flatnonzero(rng.random(count) < _REPEATED)))
    level = rng.normal(_TUMOUR_FRACTION[stage] + _SHEDDING[kind], 0.85)
    drawn = 10 ** rng.normal(level[of_sample], 0.15)
    return _People(
        cancer, kind, stage, female, age, of_sample, drawn.clip(0, 0.5) * cancer[of_sample]
    )


def _methylation(
    people: _People, baseline: Array, methylated: Array, coverage: Array, rng: np.random.Generator
) -> Array:
    shape = (len(people.cancer), _REGIONS)
    personal = rng.normal(0, 0.2, shape) + rng.normal(0.008 * (people.age - 60), 0.12)[:, None]
    healthy = expit(baseline + rng.normal(0, 0.08, _REGIONS) + personal)[people.of_sample]
    tumour = (methylated[people.kind] * rng.beta(2, 1, shape))[people.of_sample]
    mixed = healthy + people.tumour_fraction[:, None] * (tumour - healthy)
    reads = coverage.astype(int)[:, None]
    return (rng.binomial(reads, mixed) / reads).round(5)


def _mutation(people: _People, depth: Array, rng: np.random.Generator) -> Array:
    """The highest allele fraction in each gene."""
    shape = (len(people.cancer), len(_GENES))
    driver = (rng.random(shape) < _DRIVER_CHANCE[people.kind]) * rng.uniform(0.2, 0.6, shape)
    has_clone = rng.random(shape) < _CLONAL_CHANCE * np.exp((people.age - 60) / 20)[:, None]
    clone = has_clone * 10 ** rng.normal(-2.5, 0.5, shape)
    fraction = driver[people.of_sample] * people.tumour_fraction[:, None] + clone[people.of_sample]
    error = 10 ** rng.normal(-4.4, 0.15)
    reads = depth.astype(int)[:, None]
    return (rng.binomial(reads, (fraction + error).clip(0, 1)) / reads).round(6)


def _protein(people: _People, variation: Array, rng: np.random.Generator) -> Array:
    shape = (len(people.cancer), len(_PROTEINS))
    secretes = people.cancer[:, None] & (rng.random(shape) < _SECRETION_CHANCE[people.kind])
    tumour = secretes * rng.lognormal(0.7 * people.stage[:, None] - 0.2, 1.2, shape)
    unwell = (rng.random(shape[0]) < _BENIGN_DISEASE)[:, None] & (rng.random(shape) < 0.3)
    level = rng.lognormal(0, 0.45, shape) + tumour + unwell * rng.lognormal(0, 0.7, shape)
    site_shift = rng.lognormal(0, 0.1, len(_PROTEINS))
    measured = level[people.of_sample] * site_shift
    measured *= rng.lognormal(0, variation[:, None], measured.shape)
    lower = rng.uniform(0.35, 0.55, len(_PROTEINS))
    upper = np.full(len(_PROTEINS), 200)
    marks = np.where(measured < lower, "<", np.where(measured > upper, ">", ""))
    return np.char.add(marks, np.char.mod("%.4g", measured.clip(lower, upper) * _PROTEIN_MEDIAN))


def _write_site(
    folder: Path,
    people: _People,
    assays: dict[str, tuple[list[str], Array]],
    quality: dict[str, Array],
    rng: np.random.Generator,
) -> None:
    folder.mkdir(parents=True)
    (folder / SYNTHETIC_MARK).write_text("Synthetic data. No row describes a real person.\n")
    who = people.of_sample
    ids = np.array([f"{folder.name}-S{index + 1:05}" for index in range(len(who))])
    columns = {
        "sample_id": ids,
        "patient_id": np.char.mod(f"{folder.name}-P%05d", who + 1),
        "cancer": people.cancer[who].astype(int),
        "cancer_type": np.where(people.cancer, _TYPES[people.kind], "")[who],
        "stage": np.where(people.cancer, _STAGES[people.stage], "")[who],
        "sex": np.where(people.female, "female", "male")[who],
        "age": people.age[who].astype(int),
    }
    for name, table in {"samples": columns, "quality": {"sample_id": ids, **quality}}.items():
        rows = zip(*(column.tolist() for column in table.values()), strict=True)
        write_table(folder / f"{name}.csv", list(table), rows)
    failed = rng.random((len(assays), len(who))) < _FAILED_ASSAYS
    failed[:, failed.all(axis=0)] = False  # that blood would have been drawn again
    for (name, (markers, values)), lost in zip(assays.items(), failed, strict=True):
        kept = zip(ids[~lost].tolist(), values[~lost].tolist(), strict=True)
        write_table(
            folder / f"{name}.csv", ["sample_id", *markers], ([key, *row] for key, row in kept)
        )
