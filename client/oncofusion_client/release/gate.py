"""The one exit. Bytes come in, and bytes leave only after the checks and the audit log."""

import hashlib
import logging
from concurrent.futures import Executor

from pydantic import ValidationError

from oncofusion.errors import OncoFusionError
from oncofusion.messages import requests
from oncofusion.messages.replies import Consent, Reason, Refusal
from oncofusion.messages.wire import Envelope, ProtocolMismatchError, read_envelope
from oncofusion.record import to_bytes
from oncofusion.security.secure_sum import signed_key
from oncofusion_client.release.refusal import RefusedError, require_in_plan
from oncofusion_client.release.session import Release, Session
from oncofusion_client.release.site import Site

log = logging.getLogger("oncofusion.site")
_MOST_REMEMBERED_REFUSALS = 1000


class Gate:
    def __init__(self, site: Site, cores: Executor) -> None:
        self._site, self._cores = site, cores
        self._sessions: dict[str, Session] = {}
        self._waiting: set[str] = set()

    def answer(self, content: bytes) -> bytes:
        try:
            with self._site.undisturbed():
                return self._answer_and_record(content)
        except Exception:  # Flower would send the exception's text to the coordinator.
            log.exception("The audit log could not be written, so nothing was released.")
            return _refusal(Reason.INTERNAL).content

    def _answer_and_record(self, content: bytes) -> bytes:
        digest, study, kind = hashlib.sha256(content).hexdigest(), None, None
        try:
            envelope = _read(content)
            study, kind = envelope.study, envelope.request.kind
            release = self._answer(envelope, digest)
        except RefusedError as error:
            release = _refusal(error.reason)
            if error.reason is Reason.WAITING:
                # The coordinator repeats a proposal until the operator decides.
                if digest in self._waiting:
                    return release.content
                if len(self._waiting) < _MOST_REMEMBERED_REFUSALS:
                    self._waiting.add(digest)
            log.warning("%s", error if error.reason is Reason.WAITING else f"Refused: {error}")
        except OncoFusionError as error:
            log.error("%s", error)
            release = _refusal(Reason.DATA)
        except Exception:
            log.exception("%s could not answer", self._site.name)
            release = _refusal(Reason.INTERNAL)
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
        return release.content

    def _answer(self, envelope: Envelope, digest: str) -> Release:
        site, request = self._site, envelope.request
        session = self._sessions.get(envelope.study) or Session.resume(
            site, envelope.study, self._cores
        )
        if isinstance(request, requests.Propose):
            spec = request.spec
            require_in_plan(spec.id == envelope.study, "The proposal names another study.")
            site.consider(spec, begun=session is not None and session.spec == spec)
            if session is None or session.spec != spec:
                session = Session.begin(site, spec, self._cores)
        if session is None or session.spec.digest != envelope.spec_digest:
            site.explain_unknown(envelope.study)
            raise RefusedError(Reason.OUTSIDE_PLAN, "Not a study that this site has approved.")
        self._sessions[envelope.study] = session
        site.require_approval(session.spec)
        if isinstance(request, requests.Propose):
            key = signed_key(session.mask_secret, site.name, session.spec, site.identity)
            consent = Consent(site=site.name, mask_key=key, pseudonym=site.pseudonym)
            return Release(
                consent.kind, to_bytes(consent), {"plan_sha256": session.spec.digest.hex()}
            )
        return session.answer(request, digest)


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
