"""Digests of rows: to count the patients whom two sites share, and to recognise training data."""

import hashlib
import hmac
import secrets
from collections.abc import Iterator, Mapping

import numpy as np

from oncofusion.disclosure.marks import is_beyond_guessing
from oncofusion.preprocessing.measurements import Measurements
from oncofusion.protocol.exchanges.overlap import Fingerprints, Overlap
from oncofusion.record import Array
from oncofusion.study.provenance import TrainedOn
from oncofusion_client.local.rows import comparable_rows, identities, is_informative, surprisal

_FINGERPRINT_BYTES = 8
# A mark covers a run of this many patients, so testing it takes the rows of them all, in order.
_RUN = 20
_MAX_RUNS = 16  # per modality
_MARK_DIGITS = 24


def fingerprints(measurements: Measurements, request: Overlap, key: bytes) -> Fingerprints:
    """Padding hides how many rows are informative, and sorting hides their order."""
    padded_size = 1 << len(measurements).bit_length()
    by_view = []
    for number, view in enumerate(request.views):
        rows = comparable_rows(measurements, view.markers, view.coarse)
        view_key = hmac.digest(key, str(number).encode(), "sha256")
        digests = {
            hmac.digest(view_key, row.tobytes(), "sha256")[:_FINGERPRINT_BYTES]
            for row in rows[is_informative(rows, request.patients)]
        }
        padding = secrets.token_bytes(_FINGERPRINT_BYTES * (padded_size - len(digests)))
        by_view.append(np.sort(np.frombuffer(b"".join(digests) + padding, "<u8")))
    return Fingerprints(by_view=by_view)


def cohort_marks(
    measurements: Measurements, patient: Array, model: TrainedOn, minimum: int
) -> list[str]:
    """Disjoint runs of patients, so that some outlast later additions and exclusions."""
    marks = []
    for rows in _by_modality(measurements, patient, model.markers):
        length = min(_RUN, len(rows))
        if not length:
            continue
        bits = surprisal(rows)
        identity = identities(rows)
        runs = (slice(start, start + length) for start in range(0, len(rows) - length + 1, length))
        safe = [run for run in runs if is_beyond_guessing(bits[run], identity[run], minimum)]
        marks += [_mark(rows[run], model.salt) for run in safe[:: 1 + len(safe) // _MAX_RUNS]]
    return sorted(marks)


def has_trained(measurements: Measurements, patient: Array, model: TrainedOn) -> bool:
    known = set(model.cohort_marks)
    return bool(known) and any(
        _mark(rows[start : start + _RUN], model.salt) in known
        for rows in _by_modality(measurements, patient, model.markers)
        for start in range(max(1, len(rows) - _RUN + 1))
    )


def _by_modality(
    measurements: Measurements, patient: Array, markers: Mapping[str, list[str]]
) -> Iterator[Array]:
    """The first sample of each patient who has the modality, in the order of the samples' ids."""
    first = np.sort(np.unique(patient, return_index=True)[1])
    for modality, names in markers.items():
        rows = comparable_rows(measurements, {modality: names})[first]
        yield rows[~np.isnan(rows).all(axis=1)]


def _mark(rows: Array, salt: str) -> str:
    return hashlib.sha256(salt.encode() + rows.tobytes()).hexdigest()[:_MARK_DIGITS]
