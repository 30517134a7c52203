"""What a site's operator decides, and what the audit log tells them."""

import shutil
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

from oncofusion.errors import OncoFusionError, some
from oncofusion.protocol.menu import title_of
from oncofusion.security.audit import SET_ASIDE, Entry
from oncofusion.security.identity import fingerprint
from oncofusion.study.spec import StudySpec
from oncofusion_client.data.folder import read_cohort
from oncofusion_client.home.allowance import overdraft, reserve
from oncofusion_client.home.home import SiteHome
from oncofusion_client.home.live_data import Loaded


def pin_peers(home: SiteHome, spec: StudySpec, confirmed: Callable[[str, str], bool]) -> None:
    """`confirmed` says whether a peer gave that fingerprint by a way outside the coordinator."""
    pins, own = home.pins(), home.settings().name
    peers = {name: fingerprint(key) for name, key in spec.sites.items() if name != own}
    if changed := [name for name in peers if pins.get(name, peers[name]) != peers[name]]:
        raise OncoFusionError(
            f"The key given for {some(changed)} is not the one that you pinned. Ask that site "
            "directly. If it has a new key, run `oncofusion site pin NAME FINGERPRINT`."
        )
    for name in sorted(peers.keys() - pins.keys()):
        if not confirmed(name, peers[name]):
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


def exclude(home: SiteHome, ids: set[str], even_if_absent: bool) -> None:
    if not even_if_absent:
        cohort = read_cohort(home.folder / home.settings().data)
        if absent := sorted(ids - {*cohort.sample_ids, *cohort.patient_ids}):
            raise OncoFusionError(
                f"No patient or sample has the id {some(absent)}, so nobody was excluded. Check "
                "the spelling, or add --even-if-absent."
            )
    with home.lock:
        home.set_excluded(home.excluded() | ids)


@dataclass
class AuditSummary:
    sizes: dict[tuple[str, str], list[int]]  # of each reply, by study and kind
    hashes: list[str]  # of each line
    set_aside: Entry | None = None  # if this log follows a damaged one


def summarise_audit(home: SiteHome) -> AuditSummary:
    summary = AuditSummary(defaultdict(list), [])
    for entry in home.audit.entries():
        summary.hashes.append(entry["hash"])
        if entry["event"] == SET_ASIDE:
            summary.set_aside = entry
        if entry["event"] == "release":
            title = title_of(entry["request"]["kind"], entry["kind"])
            kind = title + (f" ({entry['reason']})" if "reason" in entry else "")
            summary.sizes[entry["study"] or "", kind].append(entry["bytes"])
    return summary
