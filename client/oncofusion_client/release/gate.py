"""The one exit. Bytes come in, and bytes leave only after the checks and the audit log."""

import hashlib
import logging
from concurrent.futures import Executor
from pathlib import Path

import numpy as np

from oncofusion.errors import OncoFusionError
from oncofusion.messages import replies, requests
from oncofusion.messages.replies import Reason, Refusal, Reply
from oncofusion.messages.wire import Envelope, ProtocolMismatchError, read_envelope
from oncofusion.models.protocol import Memory
from oncofusion.record import to_bytes
from oncofusion_client.data.cohort import Cohort
from oncofusion_client.release.audit import AuditLog
from oncofusion_client.release.checks import group_sizes
from oncofusion_client.release.refusal import RefusedError, require_in_plan
from oncofusion_client.work.local_study import LocalStudy

log = logging.getLogger("oncofusion.site")


class Gate:
    def __init__(self, site: str, cohort: Cohort, folder: Path, cores: Executor) -> None:
        self._site, self._cohort, self._folder, self._cores = site, cohort, folder, cores
        self._audit = AuditLog(folder / "audit.jsonl")
        self._memories: dict[str, Memory] = {}

    def answer(self, content: bytes) -> bytes:
        reply: Reply
        try:
            envelope = self._read(content)
            self._audit.record("request", kind=envelope.request.kind, **_fingerprint(content))
            reply = self._work(envelope)
            if min(group_sizes(reply), default=self._minimum) < self._minimum:
                raise RefusedError(Reason.SMALL_GROUP, f"A {reply.kind} was held back.")
        except RefusedError as error:
            log.warning("%s refused a request: %s", self._site, error)
            reply = Refusal(reason=error.reason)
        except OncoFusionError as error:
            log.error("%s", error)
            reply = Refusal(reason=Reason.DATA)
        except Exception:  # Flower would send the exception's text to the coordinator.
            log.exception("%s could not answer", self._site)
            reply = Refusal(reason=Reason.INTERNAL)
        released = to_bytes(reply)
        self._audit.record("release", kind=reply.kind, **_fingerprint(released))
        return released

    def _read(self, content: bytes) -> Envelope:
        try:
            return read_envelope(content)
        except ProtocolMismatchError as error:
            raise RefusedError(Reason.PROTOCOL, str(error)) from None
        except ValueError:
            raise RefusedError(Reason.MALFORMED, "The request is malformed.") from None

    def _work(self, envelope: Envelope) -> Reply:
        request = envelope.request
        if isinstance(request, requests.Describe):
            self._minimum = request.spec.plan.minimum_group_size
            self._digest = request.spec.digest
            self._study = LocalStudy(request.spec, self._site, self._cohort, self._cores)
            return self._study.describe()
        require_in_plan(envelope.spec_digest == self._digest, "Not the study that began.")
        match request:
            case requests.Contrast():
                return replies.Sums(vectors=self._study.contrast(request))
            case requests.Prepare():
                self._study.prepare(request)
                return replies.Ready()
            case requests.Train():
                results = self._study.train(request, self._memories)
                self._memories = {name: memory for name, (_, memory) in results.items()}
                updates = {name: update for name, (update, _) in results.items()}
                if not all(np.isfinite(update).all() for update in updates.values()):
                    raise RefusedError(Reason.DIVERGED, "An update is not finite.")
                return replies.Sums(vectors=updates)
            case requests.Calibrate():
                return self._study.calibrate(request)
            case requests.Evaluate():
                self._study.predict(request)
                self._study.write_predictions(self._folder / "predictions.csv")
                return self._study.evaluation()
            case requests.Place():
                return self._study.place(request)


def _fingerprint(content: bytes) -> dict[str, object]:
    return {"bytes": len(content), "sha256": hashlib.sha256(content).hexdigest()}
