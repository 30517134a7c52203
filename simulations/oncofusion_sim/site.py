"""A simulated site: it approves every study, and keeps nothing for a restart."""

from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from oncofusion.security.audit import AuditLog
from oncofusion.security.identity import Identity
from oncofusion.storage.records import CheckpointStore
from oncofusion.study.spec import StudySpec
from oncofusion_client.data.cohort import Cohort
from oncofusion_client.local.predictions import PredictionRow
from oncofusion_client.release.ledger import Ledger


class SimulatedSite:
    pseudonym = None
    has_storage = False
    device = "cpu"

    def __init__(self, name: str, cohort: Cohort, private: Path) -> None:
        private.mkdir(parents=True)
        self.name = name
        self.predictions: list[PredictionRow] = []
        self._cohort = cohort
        self._private = private
        self.identity = Identity()
        self.audit = AuditLog(private / "audit.jsonl", durable=False)
        self.ledger = Ledger(private / "ledger.sqlite", durable=False)
        self.ledger.create()

    def cohort(self) -> Cohort:
        return self._cohort

    def cover(self, spec: StudySpec, admitted: Cohort) -> Cohort:
        """There is no earlier study."""
        return admitted

    def require_intact_records(self) -> None:
        """Nothing else writes to them while a simulation runs."""

    def consider(self, spec: StudySpec, begun: bool) -> None:
        """The researcher who runs the simulation holds the data, and wrote the plan."""

    def require_approval(self, spec: StudySpec) -> None:
        """The data were read once, and cannot change."""

    def require_membership(self, study: str, spec_digest: bytes) -> None:
        """There is one study, and no site leaves it."""

    def explain_unknown(self, study: str) -> None:
        """No study was declined or purged."""

    def undisturbed(self) -> AbstractContextManager[object]:
        return nullcontext()

    def checkpoints(self, study: str) -> CheckpointStore:
        return CheckpointStore()

    def keep_predictions(self, study: str, rows: Iterable[PredictionRow]) -> None:
        self.predictions = list(rows)

    def adapt_model(self, study: str) -> None:
        """No model is delivered in a simulation."""

    def output_folder(self, study: str) -> Path:
        return self._private
