"""Carry out one order: run the study from its checkpoints, keep its results, and deliver them."""

import logging
import shutil
from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path

from flwr.serverapp import Grid

from oncofusion.errors import OncoFusionError
from oncofusion.models.folder import read_model
from oncofusion.protocol.refusal import Reason
from oncofusion.record import Record
from oncofusion.storage.files import sync
from oncofusion.storage.records import CheckpointStore
from oncofusion_server.consortium import Consortium, SiteRefusedError
from oncofusion_server.home.studies import Deliveries, Order, Study
from oncofusion_server.network.patient_grid import PatientGrid
from oncofusion_server.network.roll_call import RollCall
from oncofusion_server.outcome import Outcome
from oncofusion_server.progress import OrderChangedError, Progress
from oncofusion_server.stages.deliver import HAS_LEFT, Delivery
from oncofusion_server.study import run_study

log = logging.getLogger("oncofusion.coordinator")


class _InsistentStore(CheckpointStore):
    """Holds a checkpoint in memory for as long as the disk cannot take it."""

    def __init__(self, folder: Path, study: str, progress: Progress) -> None:
        super().__init__(folder, study)
        self._progress = progress

    def put(self, name: str, record: Record) -> None:
        self._progress.insist(partial(super().put, name, record))


class StudyRunner:
    def __init__(self, study: Study, order: Order) -> None:
        self._study = study
        self._spec = order.spec
        self._checkpoints = study.checkpoints(order.spec.attempt)
        self._progress = Progress(study, order)

    def conduct(self, grid: Grid, nodes: Mapping[str, int] | None = None) -> None:
        """Returns once the study needs an operator, or every site has its results.

        Without `nodes`, as on stock Flower, each node is asked which site it is.
        """
        with suppress(OrderChangedError):
            self._progress.insist(self._study.running.acquire)
            try:
                self._progress.require_same_order()
                self._conduct(grid, nodes)
            finally:
                self._study.running.release()

    def _conduct(self, grid: Grid, known: Mapping[str, int] | None) -> None:
        roll = RollCall(grid, self._spec) if known is None else None
        nodes = roll.nodes if roll else known or {}
        try:
            if not self._study.results.exists():
                if roll:
                    self._await_sites(roll)
                outcome = self._run(PatientGrid(grid), nodes)
                self._progress.insist(partial(self._keep, outcome))
            self._finish()
            self._deliver(grid, nodes, roll)
        except OrderChangedError:
            raise
        except OncoFusionError as error:
            if isinstance(error, SiteRefusedError):
                self._progress.note(data_changed=error.reason is Reason.DATA_CHANGED)
            self._pause(str(error))
        except Exception:
            log.exception("%s met a fault.", self._study.name)
            self._pause("A fault occurred: see the coordinator's log.")

    def _pause(self, reason: str) -> None:
        study = self._study
        if study.results.exists():  # it stays finished, and only its delivery waits
            log.error("The results of %s cannot be sent. %s", study.name, reason)
            deliveries = study.deliveries()
            for site in deliveries.owed:
                deliveries = deliveries.delayed(site, f"resume the study. {reason}")
            if deliveries != study.deliveries():  # each write makes the service look again
                self._progress.insist(partial(deliveries.save, study.deliveries_file))
        else:
            self._progress.note(retrying=False)
            self._progress.enter("paused", reason)

    def _await_sites(self, roll: RollCall) -> None:
        while roll.missing:
            full = [node for node, reason in roll.refusals.items() if reason is Reason.STORAGE]
            outage = _refusal(roll.who(full[0]), Reason.STORAGE) if full else ""
            self._progress.on_wait(roll.missing, outage)
            roll.poll()
            if obstacle := roll.obstacle():
                node, reason = obstacle
                self._progress.note(
                    awaited=roll.missing, data_changed=reason is Reason.DATA_CHANGED
                )
                raise OncoFusionError(_refusal(roll.who(node), reason))

    def _run(self, grid: PatientGrid, nodes: Mapping[str, int]) -> Outcome:
        study = self._study
        progress = self._progress

        def on_wait(sites: Collection[str]) -> None:
            full = sorted(site for site in sites if nodes[site] in grid.full_nodes())
            outage = " ".join(_refusal(f"Site {site!r}", Reason.STORAGE) for site in full)
            progress.on_wait(sites, outage)

        progress.on_wait(study.status().awaited)
        progress.insist(partial(study.remove_checkpoints, keep=self._checkpoints))
        checkpoints = _InsistentStore(self._checkpoints, study.name, progress)
        consortium = Consortium(grid, self._spec, nodes, checkpoints, on_wait)
        given = read_model(study.given_model) if self._spec.plan.validation == "external" else None
        outcome = run_study(consortium, progress.on_stage, given=given)
        progress.on_stage("writing the results")
        progress.on_wait([])
        return outcome

    def _keep(self, outcome: Outcome) -> None:
        """From the rename on, the study is finished, and only a purge deletes its results."""
        study = self._study
        staging = self._checkpoints / "results"
        try:
            outcome.save(staging)
            sync(*staging.rglob("*"), staging)
            with study.home.lock:  # a restart comes before this, or is refused
                self._progress.require_same_order()
                Deliveries.to(self._spec.sites).save(study.deliveries_file)
                staging.rename(study.results)
        finally:
            shutil.rmtree(staging, ignore_errors=True)  # gives a full disk its room back

    def _finish(self) -> None:
        """Can be done again, after a crash in the middle."""
        study = self._study
        self._progress.insist(partial(sync, study.folder))
        self._progress.insist(study.remove_checkpoints)  # the sites' summaries are not needed now
        self._progress.note(state="finished", awaited=[])
        if not study.is_noted_finished():
            self._progress.enter("finished")

    def _deliver(self, grid: Grid, nodes: Mapping[str, int], roll: RollCall | None) -> None:
        study = self._study
        deliveries = study.deliveries()
        if not deliveries.owed:
            return
        delivery = Delivery(grid, self._spec, study.results)
        while deliveries.owed:
            self._progress.on_wait([])
            before = deliveries
            if roll:
                roll.poll()
                deliveries = _without_leavers(deliveries, roll)
            deliveries = delivery.poll(deliveries, nodes)
            if deliveries != before:
                self._progress.insist(partial(deliveries.save, study.deliveries_file))


def _without_leavers(deliveries: Deliveries, roll: RollCall) -> Deliveries:
    """A refusal names no site, but if there are as many as sites are missing, they are theirs."""
    if sum(reason in HAS_LEFT for reason in roll.refusals.values()) >= len(roll.missing):
        for site in deliveries.owed.keys() & roll.missing:
            deliveries = deliveries.left_by(site)
    return deliveries


def _refusal(who: str, reason: Reason) -> str:
    return f"{who} did not answer: {reason}."
