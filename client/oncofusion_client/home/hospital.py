"""A deployed site, as its gate sees it: nothing runs that the operator has not approved."""

import logging
from collections.abc import Iterable
from contextlib import AbstractContextManager
from pathlib import Path

from oncofusion.errors import OncoFusionError
from oncofusion.protocol.refusal import Reason
from oncofusion.security.enrolment import SiteCard
from oncofusion.security.identity import fingerprint
from oncofusion.storage.records import CheckpointStore, UnreadableError, restart_advice
from oncofusion.study.spec import StudySpec
from oncofusion_client.data.cohort import Cohort
from oncofusion_client.home.allowance import overdraft, reserve
from oncofusion_client.home.exposure import exposure_of
from oncofusion_client.home.home import Decision, SeenNames, SiteHome
from oncofusion_client.home.live_data import LiveData
from oncofusion_client.home.releases import cover, left_out_note
from oncofusion_client.local.cores import chosen_device
from oncofusion_client.local.predictions import PredictionRow, write_predictions
from oncofusion_client.release.refusal import RefusedError, require_in_plan
lazy from oncofusion.models.folder import read_model, save_model
lazy from oncofusion_client.use.recalibrate import awaiting_reference, with_own_reference

log = logging.getLogger("oncofusion.site")
_MAX_WAITING = 50
_NOT_APPROVED = {"declined": Reason.DECLINED, "withdrawn": Reason.WITHDRAWN}


class Hospital:
    has_storage = True

    def __init__(self, home: SiteHome) -> None:
        self._home = home
        self._data = LiveData(home)
        self._too_risky: set[tuple[bytes, str]] = set()  # digests of a study, and of the data
        self.name = home.settings().name
        self.identity = home.identity()
        self.audit = home.audit
        self.ledger = home.ledger
        self.device = chosen_device(home.settings().device)
        home.check_ledger()

    @property
    def pseudonym(self) -> str | None:
        return self._home.settings().pseudonym

    def cohort(self) -> Cohort:
        return self._data.current().cohort

    def cover(self, spec: StudySpec, admitted: Cohort) -> Cohort:
        covered = cover(self._home, spec, admitted, self._data.current().digest)
        if left_out := sorted(set(admitted.patient_ids) - set(covered.patient_ids)):
            log.warning("In %s: %s", spec.id, left_out_note(left_out))
        return covered

    def require_intact_records(self) -> None:
        if not self.audit.is_verified():
            self._home.check_ledger()

    def consider(self, spec: StudySpec, begun: bool) -> None:
        self._require_open(spec.id)
        home = self._home
        decision = self._home.decision(spec.id)
        if decision is None or spec.attempt > decision.spec.attempt:
            self._require_well_formed(spec)
            decision = home.decide(
                Decision(spec=spec, standing=bool(decision and decision.standing)), "proposed"
            )
        self._require_policy(spec)
        require_in_plan(decision.spec == spec, f"The plan or the sites of {spec.id} were altered.")
        self.explain_unknown(spec.id)
        if decision.begun and not begun:
            raise UnreadableError(
                f"{home.study_folder(spec.id)}: the study's journal is missing or damaged. "
                + restart_advice(spec.id)
            )
        if decision.verdict == "approved" and not decision.begun and self._data_differ(decision):
            decision = home.decide(decision, "approval lapsed", verdict="waiting")
        if decision.verdict == "waiting":
            if shortfall := overdraft(home, spec):
                raise RefusedError(Reason.BUDGET, shortfall)
            if not self._standing_approval_covers(spec):
                raise RefusedError(
                    Reason.WAITING, f"A study waits for you: oncofusion site approve {spec.id}"
                )
            digest = self._data.current().digest
            reserve(home, spec)
            home.decide(
                decision,
                "approved by policy",
                verdict="approved",
                standing=True,
                data_digest=digest,
            )

    def require_approval(self, spec: StudySpec) -> None:
        decision = self._home.known_decision(spec.id)
        self.explain_unknown(spec.id)
        require_in_plan(
            decision.verdict == "approved" and decision.spec.digest == spec.digest,
            f"This attempt at {spec.id} is not the approved one.",
        )
        self._require_policy(spec)
        self.ledger.require([])
        if unpinned := self._unpinned(spec):
            raise RefusedError(Reason.PEER_KEY, f"The key of {unpinned[0]} is not the pinned one.")
        if self._data_differ(decision):
            raise RefusedError(
                Reason.DATA_CHANGED, f"The data or exclusions have changed since {spec.id} began."
            )
        if not decision.begun:
            self._home.decide(decision, begun=True)

    def require_membership(self, study: str, spec_digest: bytes) -> None:
        self.explain_unknown(study)
        decision = self._home.decision(study)
        require_in_plan(
            decision and decision.begun and decision.spec.digest == spec_digest,
            f"This site took no part in this attempt at {study}.",
        )

    def explain_unknown(self, study: str) -> None:
        self._require_open(study)
        decision = self._home.decision(study)
        if decision and decision.verdict in _NOT_APPROVED:
            raise RefusedError(_NOT_APPROVED[decision.verdict], f"{study} is {decision.verdict}.")

    def undisturbed(self) -> AbstractContextManager[object]:
        return self._home.lock

    def checkpoints(self, study: str) -> CheckpointStore:
        return CheckpointStore(self._home.study_folder(study), study)

    def keep_predictions(self, study: str, rows: Iterable[PredictionRow]) -> None:
        write_predictions(self.output_folder(study), rows)

    def adapt_model(self, study: str) -> None:
        folder = self.output_folder(study) / "model"
        if not folder.exists():
            return
        try:
            model = read_model(folder)
            cohort = self.cohort()
        except OncoFusionError as error:
            log.warning("%s Once that is mended, run `oncofusion recalibrate %s`.", error, folder)
            return
        try:
            model = with_own_reference(model, cohort, self.name)
        except OncoFusionError as error:
            log.warning("%s Until then, your copy of the model gives no call.", error)
            model = awaiting_reference(model, cohort, self.name)
        if model.reference:
            save_model(model, folder)

    def output_folder(self, study: str) -> Path:
        return self._home.study_folder(study)

    def _require_open(self, study: str) -> None:
        if self._home.is_closed(study):
            raise RefusedError(Reason.WITHDRAWN, f"{study} is withdrawn.")

    def _data_differ(self, decision: Decision) -> bool:
        return decision.data_digest != self._data.current().digest

    def _unpinned(self, spec: StudySpec) -> list[str]:
        pins = self._home.pins() | {self.name: fingerprint(self.identity.public)}
        return [site for site, key in spec.sites.items() if pins.get(site) != fingerprint(key)]

    def _require_policy(self, spec: StudySpec) -> None:
        if objection := self._home.settings().objection(spec):
            raise RefusedError(Reason.POLICY, f"{spec.id} is not allowed: {objection}.")

    def _require_well_formed(self, spec: StudySpec) -> None:
        try:
            keys = {
                SiteCard(name=name, public_key=key).public_key for name, key in spec.sites.items()
            }
            sound = len(keys) == len(spec.sites) and bool(spec.folds)
        except ValueError, OncoFusionError:
            sound = False
        require_in_plan(sound, f"The sites of {spec.id} do not fit its plan, or repeat a key.")
        require_in_plan(
            spec.sites.get(self.name) == self.identity.public,
            f"{spec.id} does not list this site under its own name and key.",
        )
        waiting = [item for item in self._home.decisions() if item.verdict == "waiting"]
        if len(waiting) >= _MAX_WAITING:
            raise RefusedError(Reason.POLICY, f"{_MAX_WAITING} studies already wait for approval.")

    def _standing_approval_covers(self, spec: StudySpec) -> bool:
        home = self._home
        standing = self._home.settings().standing_approval
        if standing is None or self._unpinned(spec):
            return False
        seen = SeenNames.if_readable(home.seen_names_file) or SeenNames()
        # A decision that cannot be read may have been one of these.
        used = sum(item.standing for item in home.decisions()) + len(home.lost_decisions())
        loaded = self._data.current()
        if not (standing.covers(spec, used) and loaded.was_seen(seen, spec.plan)):
            return False
        # The coordinator repeats its proposal every second while the operator decides.
        if (spec.digest, loaded.digest) not in self._too_risky:
            if not exposure_of(home, spec, loaded.cohort).is_high:
                return True
            log.warning("No standing approval covers %s: its risk for your data is high.", spec.id)
            self._too_risky.add((spec.digest, loaded.digest))
        return False
