"""One study's steps at one site: in the approved order, each answered once, sums masked."""

import hashlib
import json
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from oncofusion.messages import replies, requests
from oncofusion.messages.replies import Reason, Reply
from oncofusion.models.protocol import Memory
from oncofusion.record import Array, Floats, Record, to_bytes
from oncofusion.security.secure_sum import MaskKey, Masks, new_secret, public_part
from oncofusion.spec import StudySpec
from oncofusion_client.release.checks import group_sizes
from oncofusion_client.release.refusal import RefusedError, require_in_plan
from oncofusion_client.release.site import Site
from oncofusion_client.work.local_study import LocalStudy

_STEPS = ("propose", "describe", "contrast", "prepare", "train", "calibrate", "evaluate", "place")
_TRAINING_STEPS = ("contrast", "train", "calibrate")


@dataclass(frozen=True)
class Release:
    kind: str
    content: bytes
    details: dict[str, object]  # for the audit log

    @classmethod
    def of(cls, reply: Reply, **details: object) -> Self:
        return cls(reply.kind, to_bytes(reply), details)


class Journal(Record):
    """Saved before each reply leaves, so that no crash lets a step be answered twice."""

    spec: StudySpec
    mask_secret: bytes
    mask_keys: dict[str, MaskKey] = {}
    step: str = "propose"
    round: int = 0
    request_digest: str = ""
    reply_kind: str = ""
    reply: bytes = b""
    memories: dict[str, dict[str, Floats]] = {}  # of each running training


class Session:
    def __init__(self, site: Site, journal: Journal, cores: Executor) -> None:
        self._site, self._journal, self._cores = site, journal, cores
        self.spec, self.mask_secret = journal.spec, journal.mask_secret
        self._shelf = site.shelf(self.spec.id)

    @classmethod
    def begin(cls, site: Site, spec: StudySpec, cores: Executor) -> Self:
        journal = Journal(spec=spec, mask_secret=new_secret())
        site.shelf(spec.id).put("journal", journal)
        return cls(site, journal, cores)

    @classmethod
    def resume(cls, site: Site, study: str, cores: Executor) -> Self | None:
        journal = site.shelf(study).get("journal", Journal)
        return cls(site, journal, cores) if journal else None

    def answer(self, request: requests.Request, digest: str) -> Release:
        journal = self._journal
        if digest == journal.request_digest:
            return Release(journal.reply_kind, journal.reply, {"repeat": True})
        index = request.round if isinstance(request, requests.Train) else 0
        require_in_plan(
            self._comes_next(request.kind, index),
            f"A {request.kind} request repeats a step, skips one, or exceeds the plan.",
        )
        changes: dict[str, object] = {"memories": {}}
        reply = self._work(request, changes)
        minimum = self.spec.plan.minimum_group_size
        if min(group_sizes(reply), default=minimum) < minimum:
            raise RefusedError(Reason.SMALL_GROUP, f"A {reply.kind} was held back.")
        release = Release.of(reply, **({"round": index + 1} if request.kind == "train" else {}))
        changes |= {"step": request.kind, "round": index, "request_digest": digest}
        journal = journal.model_copy(
            update=changes | {"reply_kind": reply.kind, "reply": release.content}
        )
        self._shelf.put("journal", journal)
        self._journal = journal
        return release

    def _comes_next(self, kind: str, index: int) -> bool:
        journal, plan = self._journal, self.spec.plan
        if index:
            return (journal.step, journal.round) == (
                kind,
                index - 1,
            ) and index < plan.training.rounds
        trains = self._site.name not in plan.external_sites
        steps = [step for step in _STEPS if trains or step not in _TRAINING_STEPS]
        return kind in steps and steps.index(kind) == steps.index(journal.step) + 1

    def _work(self, request: requests.Request, changes: dict[str, object]) -> Reply:
        study, spec = self._study, self.spec
        match request:
            case requests.Describe():
                self._require_true_keys(request.mask_keys)
                changes["mask_keys"] = request.mask_keys
                return study.describe()
            case requests.Contrast():
                return replies.Sums(
                    vectors={
                        fold: self._hide(vector, fold, [fold], to_bytes(request.drafts[fold]))
                        for fold, vector in study.contrast(request).items()
                    }
                )
            case requests.Prepare():
                study.prepare(request)
                self._shelf.put(request.kind, request)
                return replies.Ready()
            case requests.Train():
                memories: dict[str, Memory] = {}
                vectors = {}
                for name, (update, memory) in study.train(request, self._journal.memories).items():
                    fold, asked = spec.trainings[name].fold.name, request.broadcasts[name].data
                    vectors[name] = self._hide(update, fold, [name, request.round], asked)
                    memories[name] = memory
                changes["memories"] = memories
                return replies.Sums(vectors=vectors)
            case requests.Calibrate():
                return study.calibrate(request)
            case requests.Evaluate():
                study.predict(request)
                self._shelf.put(request.kind, request)
                study.write_predictions(self._site.predictions_file(spec.id))
                return study.evaluation()
            case requests.Place():
                return study.place(request)
        raise RefusedError(Reason.OUTSIDE_PLAN, "Not a step of a study.")

    @cached_property
    def _study(self) -> LocalStudy:
        study = LocalStudy(self.spec, self._site.name, self._site.cohort(), self._cores)
        done = _STEPS[: _STEPS.index(self._journal.step) + 1]
        if "prepare" in done and (prepare := self._shelf.get("prepare", requests.Prepare)):
            study.prepare(prepare)
        if "evaluate" in done and (evaluate := self._shelf.get("evaluate", requests.Evaluate)):
            study.predict(evaluate)
        return study

    def _require_true_keys(self, keys: dict[str, MaskKey]) -> None:
        require_in_plan(set(keys) == set(self.spec.sites), "Not the sites that were approved.")
        for site, key in keys.items():
            stale = site == self._site.name and key.key != public_part(self.mask_secret)
            if stale or not key.is_from(site, self.spec):
                raise RefusedError(Reason.PEER_KEY, f"The masking key of {site} is not its own.")

    @cached_property
    def _masks(self) -> Masks:
        return Masks(self._site.name, self.mask_secret, self._journal.mask_keys, self.spec.digest)

    def _hide(
        self, values: Array, fold: str, label: list[str | int], asked: bytes | memoryview
    ) -> Array:
        # Masks depend on the question too. Sites that were sent different weights then produce
        # noise, and a site restored from a backup cannot be made to reuse a mask on new weights.
        occasion = hashlib.sha256(asked).digest() + json.dumps(label).encode()
        try:
            return self._masks.hide(values, self.spec.folds[fold].training_sites, occasion)
        except OverflowError as error:
            raise RefusedError(Reason.DIVERGED, f"In {label[0]}, {error}.") from None
