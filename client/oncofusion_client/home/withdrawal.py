"""What a site still holds of patients who withdraw, and which studies used them."""

from collections.abc import Set
from dataclasses import dataclass
from itertools import compress
from pathlib import Path

import numpy as np

from oncofusion_client.home.home import SiteHome
from oncofusion_client.home.releases import Coverage, coverage_files, digests_of
from oncofusion_client.local.predictions import predicted_samples, remove_predictions


@dataclass(frozen=True)
class Use:
    """Of the patients by one study, in any of its attempts."""

    study: str
    is_finished: bool
    model: Path | None  # this site's copy, if they trained it
    removed_samples: int  # from the stored predictions


@dataclass(frozen=True)
class Withdrawal:
    uses: list[Use]
    damaged: list[Path]  # records of studies that may have used them too


def withdraw_patients(home: SiteHome, ids: Set[str]) -> Withdrawal:
    """Remove their stored predictions. A damaged record must not stand in the way."""
    records = {path: Coverage.if_readable(path) for path in coverage_files(home)}
    decisions = {decision.spec.id: decision for decision in home.decisions()}
    uses = []
    for study in sorted({path.name.partition(".")[0] for path in records}):
        attempts = [own for own in records.values() if own and own.study == study]
        samples = {own.attempt: own.samples_of(ids) for own in attempts}
        folder = home.study_folder(study)
        predicted = predicted_samples(folder)
        theirs = np.isin(
            digests_of(predicted), np.concatenate([digests_of(ids), *samples.values()])
        )
        remove_predictions(folder, set(compress(predicted, theirs)))
        if not (theirs.any() or any(map(len, samples.values()))):
            continue
        spec = decisions[study].spec if study in decisions else None
        trained = spec and len(samples.get(spec.attempt, ())) and spec.trains(home.settings().name)
        model = folder / "model"
        uses.append(
            Use(
                study,
                is_finished=(folder / "report.html").exists(),
                model=model if trained and model.exists() else None,
                removed_samples=int(theirs.sum()),
            )
        )
    return Withdrawal(uses, [path for path, own in records.items() if not own])
