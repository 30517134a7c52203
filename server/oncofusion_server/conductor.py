"""Carry out one order: run the study from its checkpoints, and keep its status current."""

import logging
import statistics
import time
from collections.abc import Collection, Mapping
from itertools import pairwise

from flwr.serverapp import Grid

from oncofusion.errors import OncoFusionError
from oncofusion.messages.replies import Reason
from oncofusion.models.folder import load_model
from oncofusion.stored import Shelf
from oncofusion_server.consortium import Consortium, SiteRefusedError
from oncofusion_server.home.studies import Order, Study
from oncofusion_server.stages.deliver import deliver
from oncofusion_server.study import run_study

log = logging.getLogger("oncofusion.coordinator")
_SECONDS_BETWEEN_REPORTS = 0.2


class _OrderChangedError(Exception):
    pass


class Conductor:
    def __init__(self, study: Study, order: Order) -> None:
        self._study, self._order = study, order
        self._status = study.status().model_copy(
            update={
                "revision": order.revision,
                "state": "running",
                "reason": "",
                "data_changed": False,
            }
        )
        self._saved, self._reported_at = study.status(), 0.0
        self._round_starts: list[float] = []

    def conduct(self, grid: Grid, nodes: Mapping[str, int]) -> None:
        study = self._study
        with study.running:
            try:
                self._run(grid, nodes)
            except _OrderChangedError:
                return
            except OncoFusionError as error:
                changed = (
                    isinstance(error, SiteRefusedError) and error.reason is Reason.DATA_CHANGED
                )
                self._note(state="paused", reason=str(error), data_changed=changed)
            except Exception:
                log.exception("%s met a fault.", study.name)
                self._note(state="paused", reason="A fault occurred: see the coordinator's log.")
            status = self._status
            status.save(study.status_file)
            study.home.audit.record(status.state, study=study.name, reason=status.reason)
            log.info("%s is %s. %s", study.name, status.state, status.reason)

    def _run(self, grid: Grid, nodes: Mapping[str, int]) -> None:
        study, spec = self._study, self._order.spec
        self._on_wait(self._status.awaited)
        checkpoints = study.checkpoints(spec.attempt)
        study.remove_checkpoints(keep=checkpoints)
        consortium = Consortium(grid, spec, nodes, Shelf(checkpoints), self._on_wait)
        given = load_model(study.given_model) if spec.plan.validation == "external" else None
        run_study(consortium, self._on_stage, given=given).save(checkpoints / "results")
        self._on_stage("sending the results to the sites")
        deliver(consortium, checkpoints / "results")
        (checkpoints / "results").rename(study.results)
        study.remove_checkpoints()  # the sites' summaries are no longer needed
        self._note(state="finished", awaited=[], seconds_left=None)

    def _on_stage(self, stage: str, done: int = 0, rounds: int = 0) -> None:
        left = None
        if stage == "training":
            starts = self._round_starts = [*self._round_starts[-9:], time.monotonic()]
            if len(starts) > 1:
                pace = statistics.median(later - earlier for earlier, later in pairwise(starts))
                left = pace * (rounds - done)
        self._note(stage=stage, rounds_done=done, rounds=rounds, seconds_left=left)

    def _on_wait(self, sites: Collection[str]) -> None:
        self._note(awaited=sorted(sites))
        if time.monotonic() - self._reported_at > _SECONDS_BETWEEN_REPORTS:
            self._reported_at = time.monotonic()
            if self._study.order().revision != self._order.revision:
                raise _OrderChangedError
            if self._saved != self._status:
                self._status.save(self._study.status_file)
                self._saved = self._status

    def _note(self, **changes: object) -> None:
        self._status = self._status.model_copy(update=changes)
