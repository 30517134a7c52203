"""A study's folder: the operator's order, the service's status, checkpoints and results."""

import re
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Literal, Self

from filelock import FileLock

from oncofusion.errors import OncoFusionError
from oncofusion.storage.locks import holding, is_held
from oncofusion.storage.records import Stored, UnreadableError
from oncofusion.study.folds import make_folds
from oncofusion.study.plan import Plan
from oncofusion.study.provenance import GivenModel
from oncofusion.study.spec import MAX_SITES, NAME, StudySpec, checked_name
from oncofusion_server.home.home import CoordinatorHome

APPROVAL = "waiting for approval"
State = Literal["queued", "running", "paused", "stopped", "finished", "purged", "damaged"]


class Order(Stored):
    """Only commands write this."""

    remedy = "Restore it from a backup, or give the study up: `oncofusion study purge {folder}`."
    spec: StudySpec
    wanted: Literal["run", "stopped", "purged"] = "run"
    revision: int = 0


class Status(Stored):
    """Only the service writes this."""

    revision: int = -1  # of the order that it answers
    attempt: int = 0
    state: State = "queued"
    stage: str = APPROVAL
    rounds_done: int = 0
    rounds: int = 0
    seconds_left: float | None = None
    awaited: list[str] = []
    reason: str = ""
    data_changed: bool = False
    retrying: bool = False  # paused only until a disk takes writes again

    @property
    def goes_on(self) -> bool:
        """With no command given."""
        return self.state in ("queued", "running") or (self.state == "paused" and self.retrying)


class Deliveries(Stored):
    """The sites that do not have the results. Only the service writes this."""

    owed: dict[str, str] = {}  # why each has not taken them, or "" before it has answered
    left: list[str] = []  # they have left the study, and get none

    @classmethod
    def to(cls, sites: Iterable[str]) -> Self:
        return cls(owed=dict.fromkeys(sites, ""))

    def delayed(self, site: str, why: str) -> Deliveries:
        return Deliveries(owed=self.owed | {site: why}, left=self.left)

    def received(self, site: str) -> Deliveries:
        owed = {other: why for other, why in self.owed.items() if other != site}
        return Deliveries(owed=owed, left=self.left)

    def left_by(self, site: str) -> Deliveries:
        return Deliveries(owed=self.received(site).owed, left=[*self.left, site])


def cannot_write(error: OSError | None = None) -> str:
    if error is None:
        return "The coordinator cannot write to its disk, which may be full."
    place = f"{error.filename}: " if error.filename else ""
    return f"The coordinator cannot write to its disk ({place}{error.strerror or error})."


class Study:
    def __init__(self, home: CoordinatorHome, name: str) -> None:
        self.home = home
        self.name = checked_name(name)
        self.folder = home.folder / "studies" / name
        self.order_file = self.folder / "order.json"
        self.status_file = self.folder / "status.json"
        self.results = self.folder / "results"
        self.given_model = self.folder / "model"
        self.deliveries_file = self.folder / "deliveries.json"
        self._running_file = self.folder / ".running.lock"
        self.running = FileLock(self._running_file)
        # An empty file, since a purge must work on a full disk, and with a damaged order.
        self._purged_mark = self.folder / ".purged"

    @classmethod
    def all(cls, home: CoordinatorHome) -> list[Study]:
        names = [path.parent.name for path in sorted(home.folder.glob("studies/*/order.json"))]
        return [cls(home, name) for name in names if re.fullmatch(NAME, name)]

    def require_known(self) -> None:
        if not self.order_file.exists():
            raise OncoFusionError(f"No study is named {self.name!r}. See `oncofusion study list`.")

    def order(self) -> Order:
        self.require_known()
        return Order.load(self.order_file)

    def is_current(self, order: Order) -> bool:
        """Whether `order` is still what the operator wants carried out."""
        latest = Order.if_readable(self.order_file)
        wanted = latest and latest.wanted == "run" and latest.revision == order.revision
        return bool(wanted) and not self._purged_mark.exists()

    def is_conducted(self) -> bool:
        return is_held(self._running_file)

    def status(self) -> Status:
        if self._purged_mark.exists():
            return Status(state="purged")
        try:
            order = self.order()
        except (UnreadableError, OSError) as error:
            return Status(
                state="finished" if self.results.exists() else "damaged", reason=str(error)
            )
        # The checkpoints hold the study itself, so the service can make a lost status anew.
        status = Status.if_readable(self.status_file)
        if status is None or status.attempt != order.spec.attempt:
            status = Status(attempt=order.spec.attempt, awaited=list(order.spec.sites))
        changes: dict[str, object] = {}
        if self.results.exists():
            changes = {"state": "finished"}
        elif order.wanted != "run":
            changes = {"state": order.wanted}
        elif is_held(self.folder):  # the service's flag: it cannot write that file
            changes = {"state": "paused", "reason": cannot_write(), "retrying": True}
        elif status.revision != order.revision:
            changes = {"state": "queued"}
        if changes or not self.is_conducted():
            changes["seconds_left"] = None
        return status.changed(**changes)

    def is_noted_finished(self) -> bool:
        noted = Status.if_readable(self.status_file)
        return noted is not None and noted.state == "finished"

    def deliveries(self) -> Deliveries:
        """A study that release 0.1.0 finished has no such file, and owes nothing."""
        if not (self.results.exists() and self.deliveries_file.exists()):
            return Deliveries()
        # To be sent the results twice does a site no harm.
        return Deliveries.if_readable(self.deliveries_file) or Deliveries.to(
            self.order().spec.sites
        )

    def has_work(self) -> bool:
        """For the service, with no command given."""
        order = Order.if_readable(self.order_file)
        if order is None or not self.is_current(order):
            return False
        if self.results.exists():
            untidy = any(self.folder.glob("attempt-*")) or not self.is_noted_finished()
            return untidy or bool(self.deliveries().owed)
        return self.status().goes_on

    def checkpoints(self, attempt: int) -> Path:
        return self.folder / f"attempt-{attempt}"

    def remove_checkpoints(self, keep: Path | None = None) -> None:
        for folder in set(self.folder.glob("attempt-*")) - {keep}:
            shutil.rmtree(folder)

    def start(
        self,
        plan: Plan,
        sites: list[str],
        model: Path | None = None,
        given: GivenModel | None = None,
    ) -> None:
        with self.home.lock:
            if self.name.lower() in (study.name.lower() for study in Study.all(self.home)):
                raise OncoFusionError(f"The name {self.name!r} is taken by an earlier study.")
            spec = self._spec(plan, sites, 0, given)
            if model:
                shutil.copytree(model, self.given_model, dirs_exist_ok=True)
            self._place(Order(spec=spec), "started")

    def stop(self) -> None:
        self._amend("stopped", wanted="stopped")

    def resume(self) -> None:
        self._amend("resumed", wanted="run")

    def restart(self, without: str | None = None) -> None:
        """A new attempt, which every site must approve, with each site's present key."""
        with self.home.lock:
            spec = self.order().spec
            if (state := self.status().state) in ("finished", "purged"):
                raise OncoFusionError(f"{self.name} is {state}.")
            all_agreed = any(self.checkpoints(spec.attempt).glob("*.bin"))
            if spec.plan.privacy and (all_agreed or self.status().stage != APPROVAL):
                raise OncoFusionError(
                    f"{self.name} has spent some of its privacy budget, so starting it again would "
                    "pass its epsilon. Start a new study, which the sites approve as such."
                )
            if without and without not in spec.sites:
                raise OncoFusionError(f"{without!r} is not a site of {self.name}.")
            external = [site for site in spec.plan.external_sites if site != without]
            plan = spec.plan.model_copy(update={"external_sites": external})
            sites = [site for site in spec.sites if site != without]
            following = self._spec(plan, sites, spec.attempt + 1, spec.given)
            self._amend("restarted", wanted="run", spec=following)

    def purge(self) -> None:
        """The order stays, so that the name is not used again."""
        self.require_known()
        self._purged_mark.touch()
        with holding(self._running_file):  # the service lets go once it sees the mark
            for path in self.folder.iterdir():
                if path.is_dir():
                    shutil.rmtree(path)
            self.status_file.unlink(missing_ok=True)
            self.deliveries_file.unlink(missing_ok=True)
        with self.home.lock:
            if order := Order.if_readable(self.order_file):
                self._place(
                    Order(spec=order.spec, wanted="purged", revision=order.revision + 1), "purged"
                )
            else:
                self.home.audit.record("purged", study=self.name)

    def _spec(
        self, plan: Plan, sites: list[str], attempt: int, given: GivenModel | None
    ) -> StudySpec:
        keys = self.home.keys_of(sites)
        if not 0 < len(keys) <= MAX_SITES:
            raise OncoFusionError(
                f"A study needs 1 to {MAX_SITES} enrolled sites, not {len(keys)}."
            )
        make_folds(plan, keys)
        return StudySpec(id=self.name, attempt=attempt, plan=plan, sites=keys, given=given)

    def _amend(self, event: str, **changes: object) -> None:
        with self.home.lock:
            order = self.order()
            state = self.status().state
            # Of a finished study, only the delivery of its results can be stopped and resumed.
            if state == "purged" or (state == "finished" and not self.deliveries().owed):
                raise OncoFusionError(f"{self.name} is {state}.")
            self._place(order.changed(**changes, revision=order.revision + 1), event)

    def _place(self, order: Order, event: str) -> None:
        spec = order.spec
        self.home.audit.record(
            event,
            study=spec.id,
            attempt=spec.attempt,
            sites=list(spec.sites),
            plan_sha256=spec.digest.hex(),
        )
        order.save(self.order_file)
