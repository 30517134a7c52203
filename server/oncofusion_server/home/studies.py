"""A study's folder: the operator's order, the service's status, checkpoints and results."""

import shutil
from pathlib import Path
from typing import Literal

from filelock import FileLock

from oncofusion.errors import OncoFusionError
from oncofusion.folds import make_folds
from oncofusion.plan import Plan
from oncofusion.spec import MOST_SITES, StudySpec, checked_name
from oncofusion.stored import Stored
from oncofusion_server.home.home import CoordinatorHome

APPROVAL = "waiting for approval"


class Order(Stored):
    """Only commands write this."""

    spec: StudySpec
    wanted: Literal["run", "stopped", "purged"] = "run"
    revision: int = 0


class Status(Stored):
    """Only the service writes this."""

    revision: int = -1  # of the order that it answers
    attempt: int = 0
    state: Literal["queued", "running", "paused", "stopped", "finished", "purged"] = "queued"
    stage: str = APPROVAL
    rounds_done: int = 0
    rounds: int = 0
    seconds_left: float | None = None
    awaited: list[str] = []
    reason: str = ""
    data_changed: bool = False


class Study:
    def __init__(self, home: CoordinatorHome, name: str) -> None:
        self.home, self.name = home, checked_name(name)
        self.folder = home.folder / "studies" / name
        self.order_file, self.status_file = self.folder / "order.json", self.folder / "status.json"
        self.results, self.given_model = self.folder / "results", self.folder / "model"
        self.running = FileLock(self.folder / ".running.lock")

    @classmethod
    def all(cls, home: CoordinatorHome) -> list["Study"]:
        return [
            cls(home, path.parent.name) for path in sorted(home.folder.glob("studies/*/order.json"))
        ]

    def order(self) -> Order:
        if not self.order_file.exists():
            raise OncoFusionError(f"No study is named {self.name!r}. See `oncofusion study list`.")
        return Order.load(self.order_file)

    def status(self) -> Status:
        order, status = self.order(), Status.find(self.status_file)
        if status is None or status.attempt != order.spec.attempt:
            status = Status(attempt=order.spec.attempt, awaited=list(order.spec.sites))
        state = status.state if status.revision == order.revision else "queued"
        state = state if order.wanted == "run" else order.wanted
        if self.results.exists():
            state = "finished"
        return status.model_copy(update={"state": state})

    def checkpoints(self, attempt: int) -> Path:
        return self.folder / f"attempt-{attempt}"

    def remove_checkpoints(self, keep: Path | None = None) -> None:
        for folder in set(self.folder.glob("attempt-*")) - {keep}:
            shutil.rmtree(folder)

    def start(self, plan: Plan, sites: list[str], model: Path | None = None) -> None:
        with self.home.lock:
            if self.name.lower() in (study.name.lower() for study in Study.all(self.home)):
                raise OncoFusionError(f"The name {self.name!r} is taken by an earlier study.")
            spec = self._spec(plan, sites, 0)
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
            if spec.plan.privacy and self.status().stage != APPROVAL:
                raise OncoFusionError(
                    f"{self.name} has spent some of its privacy budget, so starting it again would "
                    "pass its epsilon. Start a new study, which the sites approve as such."
                )
            if without and without not in spec.sites:
                raise OncoFusionError(f"{without!r} is not a site of {self.name}.")
            external = [site for site in spec.plan.external_sites if site != without]
            plan = spec.plan.model_copy(update={"external_sites": external})
            sites = [site for site in spec.sites if site != without]
            self._amend("restarted", wanted="run", spec=self._spec(plan, sites, spec.attempt + 1))

    def purge(self) -> None:
        """The order stays, so that the name is not used again."""
        with self.home.lock:
            order = self.order()
            self._place(
                Order(spec=order.spec, wanted="purged", revision=order.revision + 1), "purged"
            )
        with self.running:  # the service lets go once it sees the order
            for path in self.folder.iterdir():
                if path.is_dir():
                    shutil.rmtree(path)
            self.status_file.unlink(missing_ok=True)

    def _spec(self, plan: Plan, sites: list[str], attempt: int) -> StudySpec:
        keys = self.home.keys_of(sites)
        if not 0 < len(keys) <= MOST_SITES:
            raise OncoFusionError(
                f"A study needs 1 to {MOST_SITES} enrolled sites, not {len(keys)}."
            )
        make_folds(plan, keys)
        return StudySpec(id=self.name, attempt=attempt, plan=plan, sites=keys)

    def _amend(self, event: str, **changes: object) -> None:
        with self.home.lock:
            order, state = self.order(), self.status().state
            if state in ("finished", "purged"):
                raise OncoFusionError(f"{self.name} is {state}.")
            self._place(order.model_copy(update=changes | {"revision": order.revision + 1}), event)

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
