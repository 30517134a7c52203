"""What a coordinator's operator can do. Each returns a record, and prints and asks nothing."""

import shutil
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from oncofusion.errors import OncoFusionError
from oncofusion.security.audit import Entry
from oncofusion.security.enrolment import Address, SiteCard
from oncofusion.security.identity import fingerprint
from oncofusion.storage.files import output_folder
from oncofusion.study.plan import Plan
from oncofusion_server.home.certificates import expiry
from oncofusion_server.home.home import CoordinatorHome
from oncofusion_server.home.standing import Standing, is_delivering, standing_of, summary
from oncofusion_server.home.studies import Status, Study
lazy from oncofusion_server.home import validating
lazy from oncofusion_server.regimes.private.preview import BudgetPreview, preview
lazy from oncofusion_server.report.manifest import read_manifest
lazy from oncofusion_server.report.page import write_report
lazy from oncofusion_server.results import Results

_RENEWAL_NOTICE = timedelta(days=30)
_SECONDS_BETWEEN_LOOKS = 0.25


@dataclass(frozen=True)
class Credentials:
    fingerprint: str
    invitation_file: Path
    valid_until: datetime  # the certificate

    @property
    def ends_soon(self) -> bool:
        return self.valid_until < datetime.now(UTC) + _RENEWAL_NOTICE


@dataclass(frozen=True)
class Member:
    name: str
    fingerprint: str
    connection: str


@dataclass(frozen=True)
class Proposed:
    is_served: bool
    left_out: Sequence[str] = ()  # of a validation, since they trained the model


def create(folder: Path, address: Address) -> Credentials:
    return credentials(CoordinatorHome.create(folder, address))


def credentials(home: CoordinatorHome) -> Credentials:
    authority = fingerprint(home.invitation().authority)
    return Credentials(authority, home.invitation_file, expiry(home.server_file.read_bytes()))


def renew(home: CoordinatorHome, address: Address | None) -> Credentials:
    home.renew(address or home.invitation().address)
    return credentials(home)


def enrol(home: CoordinatorHome, card: SiteCard) -> Member:
    home.enrol(card)
    return next(member for member in members(home) if member.name == card.name)


def revoke(home: CoordinatorHome, site: str) -> None:
    home.revoke(site)


def members(home: CoordinatorHome) -> list[Member]:
    keys = home.members().keys
    connections = home.connections(keys)
    return [Member(site, fingerprint(keys[site]), state) for site, state in connections.items()]


def audit_entries(home: CoordinatorHome, set_aside: bool = False) -> list[Entry]:
    """Raises unless the chain is intact."""
    if set_aside:
        home.audit.set_aside()
    return list(home.audit.entries())


def start(home: CoordinatorHome, name: str, plan: Plan, sites: list[str]) -> Proposed:
    """With no sites named, all that are enrolled take part."""
    Study(home, name).start(plan, sites or list(home.members().keys))
    return Proposed(home.is_serving())


def start_validation(
    home: CoordinatorHome,
    name: str,
    model: Path,
    sites: list[str],
    with_training_sites: bool,
    epsilon: float | None = None,
    delta: float = 1e-5,
) -> Proposed:
    left_out = validating.start_validation(
        Study(home, name), model, sites, with_training_sites, epsilon, delta
    )
    return Proposed(home.is_serving(), left_out)


def training_site_count(home: CoordinatorHome, plan: Plan) -> int:
    return len(home.members().keys.keys() - plan.external_sites)


def preview_budget(
    plan: Plan, sites: int | list[tuple[int, int]], auroc: float = 0.9
) -> BudgetPreview:
    """`sites` is the number of training sites, or each one's controls and cancers."""
    return preview(plan, sites, auroc)


def studies(home: CoordinatorHome) -> dict[str, Status]:
    return {study.name: study.status() for study in Study.all(home)}


def standing(home: CoordinatorHome, name: str) -> Standing:
    return standing_of(Study(home, name))


def follow(home: CoordinatorHome, name: str) -> Iterator[Status]:
    """Until the study ends, and the sites that are online have its results."""
    study = Study(home, name)
    while (status := study.status()).goes_on or is_delivering(study, status):
        yield status
        time.sleep(_SECONDS_BETWEEN_LOOKS)


def stop(home: CoordinatorHome, name: str) -> None:
    Study(home, name).stop()


def resume(home: CoordinatorHome, name: str, restart: bool | None = None) -> bool:
    """Returns whether it starts anew, which by default it does only if a site's data changed."""
    study = Study(home, name)
    starts_anew = study.status().data_changed if restart is None else restart
    if starts_anew:
        study.restart()
    else:
        study.resume()
    return starts_anew


def drop(home: CoordinatorHome, name: str, site: str) -> None:
    Study(home, name).restart(without=site)


def fetch(
    home: CoordinatorHome, name: str, out: Path, overwrite: bool, manifest: Path | None = None
) -> Path:
    """Returns the report's path."""
    study = Study(home, name)
    if (status := study.status()).state != "finished":
        raise OncoFusionError(f"{name} has no results. Its state: {summary(status)}")
    with output_folder(out, overwrite, [home.folder]) as staging:
        shutil.copytree(study.results, staging, dirs_exist_ok=True)
        if manifest:
            _name_genes_in_report(staging, manifest)
    return out / "report.html"


def _name_genes_in_report(folder: Path, manifest: Path) -> None:

    results = Results.model_validate_json((folder / "results.json").read_bytes())
    write_report(results, folder, read_manifest(manifest))


def require_known(home: CoordinatorHome, name: str) -> None:
    Study(home, name).require_known()


def purge(home: CoordinatorHome, name: str) -> None:
    Study(home, name).purge()
