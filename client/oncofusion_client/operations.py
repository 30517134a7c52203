"""What a site's operator can do. Each returns a record, and prints and asks nothing."""

import shutil
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from oncofusion.errors import OncoFusionError, some
from oncofusion.privacy.accounting import epsilon_of
from oncofusion.protocol.menu import title_of
from oncofusion.security.audit import SET_ASIDE, Entry
from oncofusion.security.enrolment import Invitation
from oncofusion.security.identity import fingerprint, read_fingerprint
from oncofusion.storage.files import output_folder
from oncofusion.study.spec import StudySpec
from oncofusion_client.data.cohort import Cohort
from oncofusion_client.data.folder import read_cohort, read_study_cohort
from oncofusion_client.home.allowance import overdraft, rebuild_ledger, reserve
from oncofusion_client.home.data_check import DataCheck, check_folder
from oncofusion_client.home.home import SiteHome
from oncofusion_client.home.live_data import LiveData, Loaded
from oncofusion_client.home.new_log import set_log_aside
from oncofusion_client.home.notice import Notice, approval_notice
from oncofusion_client.home.policy import PrivacyPolicy
from oncofusion_client.home.withdrawal import Withdrawal, withdraw_patients
lazy from oncofusion_client.data.export import write_site
lazy from oncofusion_client.network.fleet import Fleet


@dataclass(frozen=True)
class Card:
    fingerprint: str
    file: Path


@dataclass(frozen=True)
class ListedStudy:
    name: str
    verdict: str
    sites: list[str]


@dataclass(frozen=True)
class Proposal:
    spec: StudySpec
    loaded: Loaded  # the data that an approval would hold for
    notice: Notice


@dataclass(frozen=True)
class Spending:
    delta: float
    epsilons: dict[str, float]  # by study
    total: float
    lifetime_cap: float | None
    not_private: list[str]  # studies that no epsilon covers
    unknown: list[str]  # studies whose decisions are lost


def create(folder: Path, name: str, data: Path) -> tuple[Card, int]:
    """With the number of samples that the data hold."""
    if folder.resolve().is_relative_to(data.resolve()):
        raise OncoFusionError(f"{folder} lies inside the data folder. Choose another --home.")
    samples = len(read_study_cohort(data))
    return card(SiteHome.create(folder, name, data)), samples


def card(home: SiteHome) -> Card:
    return Card(fingerprint(home.identity().public), home.card_file)


def replace_key(home: SiteHome) -> Card:
    home.make_key()
    return card(home)


def has_joined_another(home: SiteHome, invitation: Invitation) -> bool:
    earlier = Invitation.find(home.invitation_file)
    return earlier is not None and earlier.authority != invitation.authority


def join(home: SiteHome, invitation: Invitation) -> str:
    """Returns the consortium's fingerprint."""
    authority = fingerprint(invitation.authority)
    invitation.save(home.invitation_file)
    home.audit.record("joined", address=str(invitation.address), authority=authority)
    return authority


def try_connecting(home: SiteHome) -> float:
    """Returns the seconds by which this clock leads the coordinator's."""

    fleet = Fleet(home.invitation(), home.identity())
    fleet.activate()
    return fleet.clock_lead


def check_data(home: SiteHome) -> DataCheck:
    """The names in data that pass count as seen, which a standing approval requires."""
    check = check_folder(home.data_folder, home.excluded())
    if check.loaded and not check.stops:
        check.loaded.seen().save(home.seen_names_file)
    return check


def export_tables(cohort: Cohort, out: Path, source: Path) -> None:
    """In the layout that needs no configuration."""
    with output_folder(out, False, [source]) as staging:
        write_site(cohort, staging)


def studies(home: SiteHome) -> list[ListedStudy]:
    known = [
        ListedStudy(item.spec.id, item.verdict, [*item.spec.sites]) for item in home.decisions()
    ]
    lost = [ListedStudy(name, state, []) for name, state in home.lost_decisions().items()]
    return sorted(known + lost, key=lambda study: study.name)


def proposal(home: SiteHome, study: str) -> Proposal:
    """Raises if the study cannot be approved."""
    decision = home.known_decision(study)
    if decision.begun:
        raise OncoFusionError(f"{study} has already begun, and is {decision.verdict}.")
    require_allowed(home, decision.spec)
    loaded = LiveData(home).current()
    return Proposal(decision.spec, loaded, approval_notice(home, decision.spec, loaded))


def pin(home: SiteHome, site: str, digits: str) -> None:
    home.pin(site, read_fingerprint(digits))


def pin_peers(
    home: SiteHome, spec: StudySpec, given: Mapping[str, str], confirmed: Callable[[str, str], bool]
) -> None:
    """`given` has the fingerprints that peers gave by a way outside the coordinator.

    For any other peer, `confirmed` says whether it gave the listed one in such a way.
    """
    pins = home.pins()
    own = home.settings().name
    peers = {name: fingerprint(key) for name, key in spec.sites.items() if name != own}
    if changed := [name for name in peers if pins.get(name, peers[name]) != peers[name]]:
        raise OncoFusionError(
            f"The key given for {some(changed)} is not the one that you pinned. Ask that site "
            "directly. If it has a new key, run `oncofusion site pin NAME FINGERPRINT`."
        )
    for name in sorted(peers.keys() - pins.keys()):
        if given.get(name, peers[name]) != peers[name]:
            raise OncoFusionError(
                f"The fingerprints of {name} do not match: the coordinator lists {peers[name]}, "
                f"and you gave {given[name]}. Unless that is a typing slip, someone may be posing "
                f"as {name}."
            )
        if not (name in given or confirmed(name, peers[name])):
            raise OncoFusionError(
                f"Nothing is approved, since the key of {name} is not confirmed. Get its "
                f"fingerprint from that site directly, and add --peer {name}=FINGERPRINT."
            )
        home.pin(name, peers[name])


def require_allowed(home: SiteHome, spec: StudySpec) -> None:
    home.check_ledger()
    if objection := home.settings().objection(spec):
        raise OncoFusionError(f"{spec.id} cannot be approved: {objection}.")
    if shortfall := overdraft(home, spec):
        raise OncoFusionError(shortfall)


def approve(home: SiteHome, spec: StudySpec, loaded: Loaded) -> None:
    """Approves `spec` and `loaded` as they were shown, whatever has happened since."""
    with home.lock:
        decision = home.known_decision(spec.id)
        if decision.spec != spec or decision.begun:
            raise OncoFusionError(f"{spec.id} changed while you were reading. Look at it again.")
        require_allowed(home, spec)
        reserve(home, spec)
        home.decide(decision, "approved", verdict="approved", data_digest=loaded.digest)
        loaded.seen().save(home.seen_names_file)


def leave(home: SiteHome, study: str) -> str:
    """Decline a study that has not begun, or withdraw from one that has."""
    with home.lock:
        if study in home.lost_decisions():
            verdict = "withdrawn"
            home.close(study)
        else:
            decision = home.known_decision(study)
            verdict = "withdrawn" if decision.begun else "declined"
            if decision.verdict != verdict:
                home.decide(decision, verdict, verdict=verdict)
        home.ledger.reserve(study, [])
        return verdict


def require_proposed(home: SiteHome, study: str) -> None:
    if study not in home.lost_decisions():
        home.known_decision(study)


def purge(home: SiteHome, study: str) -> None:
    with home.lock:
        require_proposed(home, study)
        if home.study_folder(study).exists():  # first, since the rest needs room on the disk
            shutil.rmtree(home.study_folder(study))
        leave(home, study)
        home.audit.record("purged", study=study)


def exclude(home: SiteHome, ids: set[str], even_if_absent: bool) -> Withdrawal:
    """Keep them out of every study from now on, and remove their stored predictions."""
    samples = set[str]()
    if not even_if_absent:
        cohort = read_cohort(home.data_folder)
        if absent := sorted(ids - {*cohort.sample_ids, *cohort.patient_ids}):
            raise OncoFusionError(
                f"No patient or sample has the id {some(absent)}, so nobody was excluded. Check "
                "the spelling, or add --even-if-absent."
            )
        samples = cohort.samples_of(ids)
    with home.lock:
        home.set_excluded(home.excluded() | ids)
        return withdraw_patients(home, ids | samples)


def include_again(home: SiteHome, ids: set[str]) -> None:
    with home.lock:
        home.set_excluded(home.excluded() - ids)


def spending(home: SiteHome, rebuild: bool = False) -> Spending:
    if rebuild:
        rebuild_ledger(home)
    home.check_ledger()
    policy = home.settings().privacy or PrivacyPolicy()
    spent = home.ledger.spent()
    begun = [decision.spec for decision in home.decisions() if decision.begun]
    return Spending(
        policy.delta,
        epsilons={study: epsilon_of(total, policy.delta) for study, total in spent.items()},
        total=epsilon_of(chain(*spent.values()), policy.delta),
        lifetime_cap=policy.lifetime_epsilon,
        not_private=[spec.id for spec in begun if not spec.plan.privacy],
        unknown=list(home.lost_decisions()),
    )


def set_audit_log_aside(home: SiteHome) -> list[str]:
    """Start a new log in place of a damaged one. Returns the studies that now count as spent."""
    return set_log_aside(home)


@dataclass
class AuditSummary:
    sizes: dict[tuple[str, str], list[int]]  # of each reply, by study and kind
    hashes: list[str]  # of each line
    set_aside: Entry | None = None  # if this log follows a damaged one


def summarise_audit(home: SiteHome, expected_hash: str | None = None) -> AuditSummary:
    """Raises unless the chain is intact, and holds a hash that was noted earlier."""
    summary = AuditSummary(defaultdict(list), [])
    for entry in home.audit.entries():
        summary.hashes.append(entry["hash"])
        if entry["event"] == SET_ASIDE:
            summary.set_aside = entry
        if entry["event"] == "release":
            title = title_of(entry["request"]["kind"], entry["kind"])
            kind = title + (f" ({entry['reason']})" if "reason" in entry else "")
            summary.sizes[entry["study"] or "", kind].append(entry["bytes"])
    if expected_hash and expected_hash not in summary.hashes:
        raise OncoFusionError(
            f"The audit log in {home.folder} lacks that hash: it has been rewritten."
        )
    return summary
