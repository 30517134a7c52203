"""The one exit. Bytes come in, and bytes leave only after the checks and the audit log."""

import hashlib
import logging
from concurrent.futures import Executor

from pydantic import ValidationError

from oncofusion.errors import OncoFusionError
from oncofusion.protocol.exchange import Ready
from oncofusion.protocol.exchanges.consent import Consent, Propose
from oncofusion.protocol.exchanges.deliver import Deliver
from oncofusion.protocol.refusal import Reason, Refusal
from oncofusion.protocol.wire import Envelope, ProtocolMismatchError, read_envelope
from oncofusion.record import to_bytes
from oncofusion.security.audit import BrokenLogError
from oncofusion.security.secure_sum import signed_key
from oncofusion.storage.files import is_write_failure, write_atomically
from oncofusion.storage.records import UnreadableError
from oncofusion.study.spec import StudySpec
from oncofusion_client.release.refusal import RefusedError, require_in_plan
from oncofusion_client.release.session import Release, Session
from oncofusion_client.release.site import Site

log = logging.getLogger("oncofusion.site")
_MAX_REMEMBERED_REFUSALS = 1000


class Gate:
    def __init__(self, site: Site, cores: Executor) -> None:
        self._site = site
        self._cores = cores
        self._sessions: dict[str, Session] = {}
        self._waiting: set[str] = set()

    def answer(self, content: bytes) -> bytes:
        try:
            with self._site.undisturbed():
                self._site.require_intact_records()
                return self._answer_and_record(content)
        except Exception as error:  # noqa: BLE001 - Flower would send its text to the coordinator
            return refusal_for(error).content

    def _answer_and_record(self, content: bytes) -> bytes:
        digest = hashlib.sha256(content).hexdigest()
        study = None
        kind = None
        waits = False
        try:
            envelope = _read(content)
            study = envelope.study
            kind = envelope.request.kind
            release = self._answer(envelope, digest)
        except Exception as error:  # noqa: BLE001 - every fault leaves as a code
            waits = isinstance(error, RefusedError) and error.reason is Reason.WAITING
            if waits and digest in self._waiting:
                # The coordinator repeats a proposal until the operator decides.
                return _refusal(Reason.WAITING).content
            release = refusal_for(error)
        session = self._sessions.get(study or "")
        if session and self._site.has_storage and (session.finished or release.kind == "refusal"):
            del self._sessions[session.spec.id]  # frees its memory; the journal can bring it back
        self._site.audit.record(
            "release",
            study=study,
            request={"kind": kind, "bytes": len(content), "sha256": digest},
            kind=release.kind,
            bytes=len(release.content),
            sha256=hashlib.sha256(release.content).hexdigest(),
            **release.details,
        )
        if waits and len(self._waiting) < _MAX_REMEMBERED_REFUSALS:
            self._waiting.add(digest)
        return release.content

    def _answer(self, envelope: Envelope, digest: str) -> Release:
        request = envelope.request
        if isinstance(request, Propose):
            return self._consent(envelope, request.spec)
        if isinstance(request, Deliver):
            return self._keep_results(envelope, request)
        self._site.explain_unknown(envelope.study)
        session = self._session(envelope.study)
        if session is None or session.spec.digest != envelope.spec_digest:
            raise RefusedError(Reason.OUTSIDE_PLAN, "Not a study that this site has approved.")
        self._sessions[envelope.study] = session
        self._site.require_approval(session.spec)
        return session.answer(request, digest)

    def _consent(self, envelope: Envelope, spec: StudySpec) -> Release:
        site = self._site
        require_in_plan(
            (spec.id, spec.digest) == (envelope.study, envelope.spec_digest),
            "The proposal names another study.",
        )
        session = self._session_if_readable(spec.id)
        if session and session.spec != spec:
            session = None
        if session and session.finished:
            # On stock Flower this is how a coordinator finds a site that it owes the results.
            site.require_membership(spec.id, spec.digest)
        else:
            site.consider(spec, begun=session is not None)
            session = session or Session.begin(site, spec, self._cores)
            self._sessions[spec.id] = session
            site.require_approval(spec)
        key = signed_key(session.mask_secret, site.name, spec, site.identity)
        consent = Consent(site=site.name, mask_key=key, pseudonym=site.pseudonym)
        return Release(consent.kind, to_bytes(consent), {"plan_sha256": spec.digest.hex()})

    def _keep_results(self, envelope: Envelope, request: Deliver) -> Release:
        """Nothing leaves, so it does not matter what has become of the data since."""
        self._site.require_membership(envelope.study, envelope.spec_digest)
        session = self._session_if_readable(envelope.study)
        require_in_plan(not session or session.finished, "Results come only at the end of a study.")
        for name, content in request.files.items():
            write_atomically(self._site.output_folder(envelope.study) / name, content)
        self._site.adapt_model(envelope.study)
        ready = Ready()
        return Release(ready.kind, to_bytes(ready), {})

    def _session(self, study: str) -> Session | None:
        return self._sessions.get(study) or Session.resume(self._site, study, self._cores)

    def _session_if_readable(self, study: str) -> Session | None:
        """A new attempt and the results need nothing from a damaged journal."""
        try:
            return self._session(study)
        except UnreadableError:
            return None


def refusal_for(error: Exception) -> Release:
    """Log a fault at the site, and give the code that leaves in its place."""
    if isinstance(error, RefusedError):
        log.warning("%s", error if error.reason is Reason.WAITING else f"Refused: {error}")
        return _refusal(error.reason)
    if is_write_failure(error):
        log.error("Cannot write: %s. The study goes on by itself once this site can.", error)
        return _refusal(Reason.STORAGE)
    if isinstance(error, BrokenLogError | UnreadableError):
        log.error("%s", error)
        return _refusal(Reason.DAMAGED)
    if isinstance(error, OncoFusionError):
        log.error("%s", error)
        return _refusal(Reason.DATA)
    log.error("This site could not answer.", exc_info=error)
    return _refusal(Reason.INTERNAL)


def _read(content: bytes) -> Envelope:
    try:
        return read_envelope(content)
    except ProtocolMismatchError as error:
        raise RefusedError(Reason.PROTOCOL, str(error)) from None
    except ValueError as error:
        cause = error.errors()[0]["msg"] if isinstance(error, ValidationError) else str(error)
        raise RefusedError(Reason.MALFORMED, f"The request is malformed: {cause!r:.400}") from None


def _refusal(reason: Reason) -> Release:
    return Release("refusal", to_bytes(Refusal(reason=reason)), {"reason": reason.name.lower()})
