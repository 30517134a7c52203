"""What the gate needs from a site, whether a hospital's or a simulated one."""

from collections.abc import Iterable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Protocol

from oncofusion.security.audit import AuditLog
from oncofusion.security.identity import Identity
from oncofusion.storage.records import CheckpointStore
from oncofusion.study.spec import StudySpec
from oncofusion_client.data.cohort import Cohort
from oncofusion_client.local.predictions import PredictionRow
from oncofusion_client.release.ledger import Ledger


class Site(Protocol):
    """Methods that decide raise RefusedError."""

    name: str
    identity: Identity
    audit: AuditLog
    ledger: Ledger
    has_storage: bool
    device: str

    @property
    def pseudonym(self) -> str | None: ...

    def cohort(self) -> Cohort: ...

    def cover(self, spec: StudySpec, admitted: Cohort) -> Cohort:
        """Remember the study's patients, less any that must stay out because of earlier studies."""

    def require_intact_records(self) -> None:
        """Raise unless the audit log and the ledger can account for one more release."""

    def consider(self, spec: StudySpec, begun: bool) -> None:
        """Return only once the proposed study is approved."""

    def require_approval(self, spec: StudySpec) -> None:
        """The approval must still hold, for the data and the peers as they are now."""

    def require_membership(self, study: str, spec_digest: bytes) -> None:
        """The site must have taken part in this attempt, and not have left it."""

    def explain_unknown(self, study: str) -> None:
        """Refuse, if there is a better reason than that the study is unknown."""

    def undisturbed(self) -> AbstractContextManager[object]:
        """Holds off the operator's commands, so that none lands in the middle of a reply."""

    def checkpoints(self, study: str) -> CheckpointStore: ...

    def keep_predictions(self, study: str, rows: Iterable[PredictionRow]) -> None:
        """They stay at the site."""

    def adapt_model(self, study: str) -> None:
        """Add this site's reference to its copy of the study's model, if it needs one."""

    def output_folder(self, study: str) -> Path: ...
