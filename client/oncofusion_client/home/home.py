"""The folder that holds a site's key, settings and state."""

from pathlib import Path
from typing import Literal, Self

from filelock import FileLock

from oncofusion.errors import OncoFusionError
from oncofusion.security.audit import AuditLog
from oncofusion.security.enrolment import Invitation, SiteCard
from oncofusion.security.identity import Identity, fingerprint
from oncofusion.settings import read_settings
from oncofusion.storage.files import make_home, write_atomically
from oncofusion.storage.records import Stored
from oncofusion.study.spec import StudySpec, checked_name
from oncofusion_client.home.policy import SiteSettings, first_settings
from oncofusion_client.release.ledger import Ledger

Verdict = Literal["waiting", "approved", "declined", "withdrawn"]
_CLOSED = ".closed"  # the suffix of a damaged decision, once the site has left its study


class Decision(Stored):
    """The latest proposal under a study's name. It outlives a purge, so no study runs twice."""

    remedy = (
        "Restore it from a backup, or leave the study for good with `oncofusion site withdraw "
        "{name}` or `oncofusion site purge {name}`."
    )
    spec: StudySpec
    verdict: Verdict = "waiting"
    data_digest: str = ""
    standing: bool = False
    begun: bool = False


class Pins(Stored):
    remedy = "Restore it from a backup, or delete it and pin each site again."
    fingerprints: dict[str, str] = {}


class Exclusions(Stored):
    remedy = "Restore it from a backup, or delete it and exclude the same patients again."
    ids: list[str] = []


class SeenNames(Stored):
    digest: str = ""
    columns: str = ""


class SiteHome:
    def __init__(self, folder: Path) -> None:
        if not (folder / "settings.toml").exists():
            raise OncoFusionError(
                f"{folder} is not a site's home. Run `oncofusion site init`, or give --home."
            )
        self.folder = folder
        self.audit = AuditLog(folder / "audit.jsonl")
        self.ledger = Ledger(folder / "ledger.sqlite")
        self.lock = FileLock(folder / ".state.lock")
        self.key_file = folder / "identity.pem"
        self.card_file = folder / "site-card.json"
        self.invitation_file = folder / "invitation.json"
        self.exclusions_file = folder / "excluded.json"
        self.pins_file = folder / "pins.json"
        self.seen_names_file = folder / "seen-names.json"

    @classmethod
    def create(cls, folder: Path, name: str, data: Path) -> Self:
        settings = first_settings(checked_name(name), str(data.resolve()))
        make_home(folder)
        write_atomically(folder / "settings.toml", settings)
        home = cls(folder)
        home.ledger.create()
        home.make_key()
        return home

    def make_key(self) -> None:
        identity = Identity()
        write_atomically(self.key_file, identity.to_pem())
        SiteCard(name=self.settings().name, public_key=identity.public).save(self.card_file)
        self.audit.record("key", fingerprint=fingerprint(identity.public))

    def check_ledger(self) -> None:
        self.ledger.require(
            entry["release"] for entry in self.audit.entries() if "charges" in entry
        )

    @property
    def data_folder(self) -> Path:
        return self.folder / self.settings().data

    def settings(self) -> SiteSettings:
        return read_settings(self.folder / "settings.toml", SiteSettings)

    def identity(self) -> Identity:
        try:
            return Identity.from_pem(self.key_file.read_bytes())
        except ValueError:
            raise OncoFusionError(f"{self.key_file}: damaged. Restore it from a backup.") from None

    def invitation(self) -> Invitation:
        if not self.invitation_file.exists():
            raise OncoFusionError("This site has joined no consortium. Run `oncofusion site join`.")
        return Invitation.load(self.invitation_file)

    def pins(self) -> dict[str, str]:
        return (Pins.find(self.pins_file) or Pins()).fingerprints

    def pin(self, peer: str, digits: str) -> None:
        with self.lock:
            Pins(fingerprints=self.pins() | {checked_name(peer): digits}).save(self.pins_file)
            self.audit.record("pin", peer=peer, fingerprint=digits)

    def excluded(self) -> set[str]:
        return set((Exclusions.find(self.exclusions_file) or Exclusions()).ids)

    def set_excluded(self, ids: set[str]) -> None:
        with self.lock:
            Exclusions(ids=sorted(ids)).save(self.exclusions_file)
            self.audit.record("exclusions", count=len(ids))

    def study_folder(self, study: str) -> Path:
        return self.folder / "studies" / checked_name(study)

    def decisions(self) -> list[Decision]:
        """Those that can be read. A damaged one stops only its own study."""
        found = map(Decision.if_readable, sorted(self.folder.glob("decisions/*.json")))
        return [decision for decision in found if decision]

    def lost_decisions(self) -> dict[str, Literal["damaged", "withdrawn"]]:
        """The studies whose decision cannot be read, and whether the site has left each."""
        paths = [*self.folder.glob("decisions/*.json"), *self.folder.glob(f"decisions/*{_CLOSED}")]
        return {
            path.stem: "withdrawn" if path.suffix == _CLOSED else "damaged"
            for path in sorted(paths)
            if path.suffix == _CLOSED or not Decision.if_readable(path)
        }

    def close(self, study: str) -> None:
        """Refuse every attempt under this name, as nobody knows which were run or refused."""
        if not self.is_closed(study):
            path = self._decision_file(study)
            self.audit.record("withdrawn", study=study, cause="its decision was damaged")
            path.replace(path.with_suffix(_CLOSED))

    def is_closed(self, study: str) -> bool:
        return self._decision_file(study).with_suffix(_CLOSED).exists()

    def decision(self, study: str) -> Decision | None:
        return Decision.find(self._decision_file(study))

    def known_decision(self, study: str) -> Decision:
        if self.is_closed(study):
            raise OncoFusionError(
                f"This site has left {study} for good, since its decision was damaged. The "
                "coordinator can propose it under a new name."
            )
        if not (decision := self.decision(study)):
            raise OncoFusionError(
                f"No study named {study!r} has been proposed to this site. "
                "`oncofusion site studies` lists those that have."
            )
        return decision

    def decide(self, decision: Decision, event: str | None = None, **changes: object) -> Decision:
        spec = decision.spec
        decision = decision.changed(**changes)
        if event:
            self.audit.record(
                event,
                study=spec.id,
                attempt=spec.attempt,
                plan_sha256=spec.digest.hex(),
                sites={name: fingerprint(key) for name, key in spec.sites.items()},
            )
        decision.save(self._decision_file(spec.id))
        return decision

    def _decision_file(self, study: str) -> Path:
        return self.folder / "decisions" / f"{checked_name(study)}.json"
