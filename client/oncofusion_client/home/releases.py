"""Which patients each study covered. It outlives a purge, as what has left cannot be recalled."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from pydantic import ConfigDict, ValidationInfo, field_validator

from oncofusion.disclosure.overlaps import PATIENT, permitted_patients
from oncofusion.errors import OncoFusionError, some
from oncofusion.record import Array
from oncofusion.storage.records import Stored
from oncofusion.study.spec import StudySpec
from oncofusion_client.data.cohort import Cohort
from oncofusion_client.home.home import SiteHome
from oncofusion_client.local.predictions import predicted_samples

_SAMPLE = np.dtype([("sample", "<u8"), ("patient", "<u8")])  # digests of the two ids


class Coverage(Stored):
    """Of one attempt at a study. It holds digests, and no id or value."""

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")
    remedy = (
        "Restore it from a backup. If you delete it instead, this site can no longer keep a new "
        "study from being compared with that one."
    )

    study: str
    attempt: int
    number: int  # in the order of this site's studies
    is_exact: bool
    data_digest: str = ""
    samples: bytes
    patients: bytes = b""  # empty if only the samples' ids are known

    @field_validator("samples", "patients")
    @classmethod
    def _whole(cls, content: bytes, field: ValidationInfo) -> bytes:
        np.frombuffer(content, _SAMPLE if field.field_name == "samples" else PATIENT)
        return content

    def samples_of(self, ids: Iterable[str]) -> Array:
        """The digests of all the samples of the patients that these ids name."""
        samples = np.frombuffer(self.samples, _SAMPLE)
        named = digests_of(ids)
        is_named = np.isin(samples["sample"], named) | np.isin(samples["patient"], named)
        return samples["sample"][np.isin(samples["patient"], samples["patient"][is_named])]

    def holds(self, cohort: Cohort) -> Array:
        return np.isin(
            digests_of(cohort.sample_ids), np.frombuffer(self.samples, _SAMPLE)["sample"]
        )


def digests_of(ids: Iterable[str]) -> Array:
    digests = (hashlib.blake2b(name.casefold().encode(), digest_size=8).digest() for name in ids)
    return np.frombuffer(b"".join(digests), "<u8")


def coverage_files(home: SiteHome) -> list[Path]:
    _note_studies_without_coverage(home)
    return sorted(home.folder.glob("covered/*.json"))


def permitted_samples(home: SiteHome, spec: StudySpec, cohort: Cohort) -> Array:
    """Those that this attempt may cover, given all the others."""
    if spec.plan.privacy:
        return np.ones(len(cohort), bool)
    others = [path for path in coverage_files(home) if path != _file(home, spec.id, spec.attempt)]
    earlier = sorted(map(Coverage.load, others), key=lambda coverage: coverage.number)
    now, index = _patients(cohort)
    released = [_patients_of(own, cohort, now, index) for own in earlier if own.is_exact]
    return permitted_patients(now, released, spec.plan.minimum_group_size)[index]


def cover(home: SiteHome, spec: StudySpec, cohort: Cohort, data_digest: str) -> Cohort:
    """The patients of this attempt. They are settled once, and before anything leaves."""
    path = _file(home, spec.id, spec.attempt)
    now, index = _patients(cohort)
    if (settled := Coverage.find(path)) and settled.data_digest == data_digest:
        covered = np.frombuffer(settled.patients, PATIENT)
        return cohort.where(np.isin(now["by_id"], covered["by_id"])[index])
    kept = permitted_samples(home, spec, cohort)
    if len(kept) and not kept.any():
        raise OncoFusionError(
            f"Nobody is left for {spec.id}: {left_out_note(sorted(set(cohort.patient_ids)))}"
        )
    Coverage(
        study=spec.id,
        attempt=spec.attempt,
        number=len(coverage_files(home)),
        is_exact=not spec.plan.privacy,
        data_digest=data_digest,
        samples=_samples(cohort.sample_ids[kept], cohort.patient_ids[kept]),
        patients=now[np.unique(index[kept])].tobytes(),
    ).save(path)
    return cohort.where(kept)


def left_out_note(patients: list[str]) -> str:
    return (
        f"{len(patients):,} of your patients stay out ({some(patients)}). With them, this study's "
        "patients would differ from an earlier one's by only a few, whom comparing the two could "
        "expose."
    )


def _file(home: SiteHome, study: str, attempt: int) -> Path:
    return home.folder / "covered" / f"{study}.{attempt}.json"


def _samples(sample_ids: Iterable[str], patient_ids: Iterable[str]) -> bytes:
    return np.column_stack([digests_of(sample_ids), digests_of(patient_ids)]).tobytes()


def _patients(cohort: Cohort) -> tuple[Array, Array]:
    """An array of PATIENT, and each sample's index into it."""
    labelled = zip(cohort.cancer.tolist(), cohort.patient_ids, strict=True)
    by_id = digests_of(f"{label} {name.encode().hex()}" for label, name in labelled)
    _, first, index = np.unique(by_id, return_index=True, return_inverse=True)
    patients = np.zeros(len(first), PATIENT)
    patients["by_id"] = by_id[first]
    patients["cancer"] = cohort.cancer[first]
    patients["type"] = digests_of(cohort.cancer_type[first])
    patients["stage"] = digests_of(cohort.stage[first])
    by_values = np.zeros(len(first), "<u8")
    np.add.at(by_values, index, _row_digests(cohort))
    # Values that several patients share cannot tell them apart.
    _, row, sharing = np.unique(by_values, return_inverse=True, return_counts=True)
    patients["by_values"] = np.where(sharing[row] > 1, by_values + by_id[first], by_values)
    return patients, index


def _row_digests(cohort: Cohort) -> Array:
    measured = cohort.measurements
    described = zip(
        cohort.cancer, cohort.cancer_type, cohort.stage, measured.sex, measured.age, strict=True
    )
    digests = []
    for row, description in enumerate(described):
        digest = hashlib.blake2b(" ".join(map(str, description)).encode(), digest_size=8)
        for _, assay in sorted(measured.assays.items()):
            digest.update(assay.values[row].tobytes() if assay.present[row] else b"")
        digests.append(digest.digest())
    return np.frombuffer(b"".join(digests), "<u8")


def _patients_of(coverage: Coverage, cohort: Cohort, now: Array, index: Array) -> Array:
    if coverage.patients:
        return np.frombuffer(coverage.patients, PATIENT)
    # Whoever has gone since may have been of either class.
    samples = np.frombuffer(coverage.samples, _SAMPLE)["sample"]
    gone = np.setdiff1d(samples, digests_of(cohort.sample_ids))
    unknown = np.zeros((2, len(gone)), PATIENT)
    unknown["cancer"] = [[0], [1]]
    unknown["by_id"] = unknown["by_values"] = gone + unknown["cancer"]
    return np.append(now[np.unique(index[coverage.holds(cohort)])], unknown)


def _note_studies_without_coverage(home: SiteHome) -> None:
    """Of a study from before release 0.2.0, only its predictions say whom it covered."""
    for decision in home.decisions():
        spec = decision.spec
        is_noted = any(home.folder.glob(f"covered/{spec.id}.*.json"))
        if not is_noted and (ids := predicted_samples(home.study_folder(spec.id))):
            Coverage(
                study=spec.id,
                attempt=spec.attempt,
                number=0,
                is_exact=not spec.plan.privacy,
                samples=_samples(ids, ids),
            ).save(_file(home, spec.id, spec.attempt))
