"""One study's steps at one site: in the approved order, each answered once, sums masked."""

import hashlib
import hmac
import json
import secrets
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from oncofusion.privacy.accounting import Charge, divergence, epsilon_of
from oncofusion.protocol import replies, requests
from oncofusion.protocol.replies import Reason, Reply
from oncofusion.record import Array, Floats, Record, to_bytes
from oncofusion.security.secure_sum import ONE_COUNT, MaskKey, Masks, new_secret, public_part
from oncofusion.study.spec import StudySpec
from oncofusion_client.release.exact.fingerprints import fingerprints
from oncofusion_client.release.refusal import RefusedError, require_in_plan
from oncofusion_client.release.site import Site
from oncofusion_client.release.summaries import GroupSummaries, NoisedSummaries

_TRAINING_STEPS = ("contrast", "train", "calibrate")


@dataclass(frozen=True)
class Release:
    kind: str
    content: bytes
    details: dict[str, object]  # for the audit log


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
    release: str = ""  # names the reply in the ledger
    charges: list[Charge] = []
    memories: dict[str, dict[str, Floats]] = {}  # of each running training


class Session:
    def __init__(self, site: Site, journal: Journal, cores: Executor) -> None:
        self._site, self._journal, self._cores = site, journal, cores
        self.spec, self.mask_secret = journal.spec, journal.mask_secret
        self._shelf = site.checkpoints(self.spec.id)

    @classmethod
    def begin(cls, site: Site, spec: StudySpec, cores: Executor) -> Self:
        session = cls(site, Journal(spec=spec, mask_secret=new_secret()), cores)
        session._summaries  # noqa: B018 - data that do not fit the plan fail before any site spends
        session._shelf.put("journal", session._journal)
        return session

    @classmethod
    def resume(cls, site: Site, study: str, cores: Executor) -> Self | None:
        journal = site.checkpoints(study).get("journal", Journal)
        return cls(site, journal, cores) if journal else None

    @property
    def finished(self) -> bool:
        return self._journal.step == self._steps[-1]

    def answer(self, request: requests.Request, digest: str) -> Release:
        repeat = digest == self._journal.request_digest
        if not repeat:
            self._advance(request, digest)
        journal = self._journal
        details: dict[str, object] = {"repeat": True} if repeat else {}
        if journal.step == "train":
            details["round"] = journal.round + 1
        if journal.charges:
            # After the journal, so that a crash here resends this very reply, and charges it then.
            self._site.ledger.charge(journal.release, self.spec.id, journal.charges)
            charges = [charge.model_dump() for charge in journal.charges]
            details |= {"release": journal.release, "charges": charges}
        return Release(journal.reply_kind, journal.reply, details)

    def _advance(self, request: requests.Request, digest: str) -> None:
        index = request.round if isinstance(request, requests.Train) else 0
        require_in_plan(
            self._comes_next(request.kind, index),
            f"A {request.kind} request repeats a step, skips one, or exceeds the plan.",
        )
        changes: dict[str, object] = {"memories": {}, "step": request.kind, "round": index}
        reply = self._work(request, changes)
        if charges := self._summaries.clear(reply):
            self._require_within_plan(charges)
        changes |= {"request_digest": digest, "reply_kind": reply.kind, "reply": to_bytes(reply)}
        changes |= {"release": secrets.token_hex(16), "charges": charges}
        journal = self._journal.model_copy(update=changes)
        self._shelf.put("journal", journal)
        self._journal = journal

    def _require_within_plan(self, charges: list[Charge]) -> None:
        """The order of steps ensures this, unless the journal was restored from a backup."""
        privacy = self.spec.plan.required_privacy
        total = self._site.ledger.spent()[self.spec.id] + divergence(charges)
        if epsilon_of(total, privacy.delta) > privacy.epsilon + 1e-9:
            raise RefusedError(Reason.BUDGET, f"{self.spec.id} would spend more than its epsilon.")

    @property
    def _regime(self) -> type[GroupSummaries | NoisedSummaries]:
        return NoisedSummaries if self.spec.plan.privacy else GroupSummaries

    @cached_property
    def _steps(self) -> list[str]:
        if self.spec.plan.describe_only:
            return ["propose", "describe"]
        trains = self._site.name not in self.spec.plan.external_sites
        skipped = set() if trains else set(_TRAINING_STEPS)
        if len(self.spec.sites) == 1:
            skipped.add("overlap")
        return ["propose", *(step for step in self._regime.steps if step not in skipped)]

    def _comes_next(self, kind: str, index: int) -> bool:
        journal, steps = self._journal, self._steps
        if index:
            return (journal.step, journal.round) == (kind, index - 1)
        return kind in steps and steps.index(kind) == steps.index(journal.step) + 1

    def _work(self, request: requests.Request, changes: dict[str, object]) -> Reply:
        summaries, spec = self._summaries, self.spec
        match request:
            case requests.Describe():
                self._require_true_keys(request.mask_keys)
                changes["mask_keys"] = request.mask_keys
                if isinstance(summaries, GroupSummaries):
                    sealed = self._sealed_keys(request.mask_keys)
                    return summaries.describe().model_copy(update={"sealed_keys": sealed})
                return summaries.describe()
            case requests.Overlap() if isinstance(summaries, GroupSummaries):
                key = self._fingerprint_key(request.sealed_key)
                return fingerprints(summaries.study.measurements, request, key)
            case requests.Contrast() if isinstance(summaries, GroupSummaries):
                return replies.Sums(
                    vectors={
                        fold: self._hide(
                            vector,
                            spec.folds[fold].training_sites,
                            [fold],
                            to_bytes(request.drafts[fold]),
                        )
                        for fold, vector in summaries.contrast(request).items()
                    }
                )
            case requests.Prepare():
                summaries.study.prepare(request)
                self._shelf.put(request.kind, request)
                return replies.Ready()
            case requests.Train():
                updates, vectors = summaries.train(request, self._journal.memories), {}
                for name, update in updates.items():
                    fold, asked = (
                        summaries.study.spec.trainings[name].fold.name,
                        request.broadcasts[name].data,
                    )
                    label: list[str | int] = [name, request.round, self._recipe_digests[fold]]
                    vectors[name] = self._hide(
                        update.summed, spec.folds[fold].training_sites, label, asked
                    )
                changes["memories"] = {name: update.memory for name, update in updates.items()}
                trees = {
                    name: update.trees for name, update in updates.items() if len(update.trees)
                }
                return replies.Sums(vectors=vectors, trees=trees)
            case requests.Calibrate() if isinstance(summaries, GroupSummaries):
                return self._out_of_fold_counts(summaries, request)
            case requests.Calibrate() if isinstance(summaries, NoisedSummaries):
                return summaries.calibrate(request)
            case requests.Evaluate():
                summaries.study.predict(request)
                self._shelf.put(request.kind, request)
                summaries.study.write_predictions(
                    self._site.output_folder(spec.id) / "predictions.csv"
                )
                if isinstance(summaries, GroupSummaries):
                    vectors = self._held_out_counts(summaries, request)
                    return summaries.evaluation(request).model_copy(update={"vectors": vectors})
                return summaries.evaluation(request)
            case requests.Place() if isinstance(summaries, GroupSummaries):
                return summaries.place(request)
        raise RefusedError(Reason.OUTSIDE_PLAN, "Not a step of this study.")

    def _out_of_fold_counts(self, summaries: GroupSummaries, request: requests.Calibrate) -> Reply:
        vectors = {}
        for name, counts in summaries.score_counts(request).items():
            fold = summaries.study.spec.trainings[name].fold
            holders = json.dumps(summaries.study.holders_of(fold))
            label: list[str | int] = [name, request.kind, self._recipe_digests[fold.name], holders]
            asked = request.weights[name].data
            vectors[name] = self._hide(counts * ONE_COUNT, fold.training_sites, label, asked)
        return replies.Sums(vectors=vectors)

    def _held_out_counts(
        self, summaries: GroupSummaries, request: requests.Evaluate
    ) -> dict[str, Array]:
        for name, predictor in request.predictors.items():
            listed = request.pooling.predictors.get(name)
            require_in_plan(listed == predictor.digest, "Not the models that all sites were told.")
        sites, asked = self.spec.pooled_with(self._site.name), to_bytes(request.pooling)
        return {
            model: self._hide(counts * ONE_COUNT, sites, [model, request.kind], asked)
            for model, counts in summaries.held_out_counts(request).items()
        }

    def _sealed_keys(self, mask_keys: dict[str, MaskKey]) -> dict[str, bytes]:
        """The first site deals the fingerprints' key to the others, past the coordinator."""
        own = self._site.name
        if own != min(self.spec.sites) or "overlap" not in self._steps:
            return {}
        masks, key = Masks(own, self.mask_secret, mask_keys, self.spec.digest), self._dealt_key
        return {peer: masks.seal_for(peer, key) for peer in self.spec.sites if peer != own}

    @property
    def _dealt_key(self) -> bytes:
        return hmac.digest(self.mask_secret, b"fingerprints", "sha256")

    def _fingerprint_key(self, sealed: bytes) -> bytes:
        if self._site.name == (dealer := min(self.spec.sites)):
            return self._dealt_key
        try:
            return self._masks.open_from(dealer, sealed)
        except ValueError:
            raise RefusedError(Reason.PEER_KEY, f"The key is not from {dealer}.") from None

    @cached_property
    def _summaries(self) -> GroupSummaries | NoisedSummaries:
        summaries = self._regime(self.spec, self._site.name, self._site.cohort(), self._cores)
        summaries.study.device = self._site.device
        done = self._steps[: self._steps.index(self._journal.step) + 1]
        if "prepare" in done and (prepare := self._shelf.get("prepare", requests.Prepare)):
            summaries.study.prepare(prepare)
        if "evaluate" in done and (evaluate := self._shelf.get("evaluate", requests.Evaluate)):
            summaries.study.predict(evaluate)
        return summaries

    def _require_true_keys(self, keys: dict[str, MaskKey]) -> None:
        require_in_plan(set(keys) == set(self.spec.sites), "Not the sites that were approved.")
        for site, key in keys.items():
            stale = site == self._site.name and key.key != public_part(self.mask_secret)
            if stale or not key.is_from(site, self.spec):
                raise RefusedError(Reason.PEER_KEY, f"The masking key of {site} is not its own.")

    @cached_property
    def _recipe_digests(self) -> dict[str, str]:
        recipes = self._summaries.study.recipes
        return {fold: hashlib.sha256(to_bytes(recipes[fold])).hexdigest() for fold in recipes}

    @cached_property
    def _masks(self) -> Masks:
        return Masks(self._site.name, self.mask_secret, self._journal.mask_keys, self.spec.digest)

    def _hide(
        self,
        values: Array,
        sites: tuple[str, ...],
        label: list[str | int],
        asked: bytes | memoryview,
    ) -> Array:
        # Masks depend on the question too. Sites that were sent different weights then produce
        # noise, and a site restored from a backup cannot be made to reuse a mask on new weights.
        occasion = hashlib.sha256(asked).digest() + json.dumps(label).encode()
        try:
            return self._masks.mask(values, sites, occasion)
        except OverflowError as error:
            raise RefusedError(Reason.DIVERGED, f"In {label[0]}, {error}.") from None
