"""Where a study stands, and each of its sites."""

from dataclasses import dataclass
from datetime import timedelta

from oncofusion_server.home.studies import APPROVAL, Deliveries, Order, Status, Study


@dataclass(frozen=True)
class SiteStanding:
    name: str
    connection: str
    has_approved: bool
    is_waited_for: bool


@dataclass(frozen=True)
class Standing:
    name: str
    status: Status
    sites: list[SiteStanding] | None = None  # None if the study's order is gone or damaged
    deliveries: Deliveries | None = None  # once it has finished
    is_stopped: bool = False
    is_served: bool = False  # by the service, or by a run on stock Flower


def standing_of(study: Study) -> Standing:
    status = study.status()
    order = None if status.state in ("purged", "damaged") else Order.if_readable(study.order_file)
    if not order:
        return Standing(study.name, status)
    sites = [
        SiteStanding(
            site,
            connection,
            has_approved=not (site in status.awaited and status.stage == APPROVAL),
            is_waited_for=site in status.awaited and status.state == "running",
        )
        for site, connection in study.home.connections(order.spec.sites).items()
    ]
    return Standing(
        study.name,
        status,
        sites,
        deliveries=study.deliveries() if status.state == "finished" else None,
        is_stopped=order.wanted != "run",
        is_served=study.home.is_serving() or study.is_conducted(),
    )


def is_delivering(study: Study, status: Status) -> bool:
    """A site that has refused the results may do so for days, so it does not count."""
    if status.state != "finished" or not study.has_work():
        return False
    owed = study.deliveries().owed
    keys = {site: key for site, key in study.order().spec.sites.items() if owed.get(site) == ""}
    return bool({"online", "unknown"} & set(study.home.connections(keys).values()))


def summary(status: Status) -> str:
    if status.state in ("paused", "damaged"):
        return f"{status.state}. {status.reason}"
    if status.state != "running":
        return status.state
    if status.stage != "training":
        return status.stage
    left = status.seconds_left
    time_left = f", at most {timedelta(seconds=round(left))} left" if left else ""
    return f"round {status.rounds_done + 1} of {status.rounds}{time_left}"
