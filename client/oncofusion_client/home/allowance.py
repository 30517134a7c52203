"""Whether a site's lifetime privacy budget has room for a study."""

from oncofusion.privacy.accounting import Charge, epsilon_of
from oncofusion.privacy.budget import site_budget
from oncofusion.storage.files import sync
from oncofusion.storage.scratch import partial_folder
from oncofusion.study.spec import StudySpec
from oncofusion_client.home.home import SiteHome
from oncofusion_client.release.ledger import Ledger


def overdraft(home: SiteHome, spec: StudySpec) -> str | None:
    """Why the study cannot be paid for, if it cannot."""
    settings = home.settings()
    privacy = spec.plan.privacy
    if privacy is None:
        return None
    if home.ledger.spent()[spec.id]:
        return f"{spec.id} has spent budget already. To start again, propose a new study."
    if (cap := settings.privacy) is None or cap.lifetime_epsilon is None:
        return None
    committed = home.ledger.committed(cap.delta)
    others = [charge for study, own in committed.items() if study != spec.id for charge in own]
    asked = whole_budget(home, spec)
    used, after = (epsilon_of(total, cap.delta) for total in (others, others + asked))
    if after <= cap.lifetime_epsilon:
        return None
    return (
        f"{spec.id} asks for epsilon {privacy.epsilon:g}, which would bring this site to "
        f"{after:.2f}. Its cap is {cap.lifetime_epsilon:g}, of which {used:.2f} is spent or held "
        f"for approved studies, and {max(0.0, cap.lifetime_epsilon - used):.2f} is left."
    )


def reserve(home: SiteHome, spec: StudySpec) -> None:
    home.ledger.reserve(spec.id, whole_budget(home, spec))


def whole_budget(home: SiteHome, spec: StudySpec) -> list[Charge]:
    """The most that a study can cost this site."""
    return list(site_budget(spec, home.settings().name).values()) if spec.plan.privacy else []


def rebuild_ledger(home: SiteHome) -> None:
    """From the audit log, which has every charge that left. The old file is kept beside it."""
    path = home.ledger.path
    with home.lock, partial_folder(home.folder) as scratch:
        charged = [entry for entry in home.audit.entries() if "charges" in entry]
        ledger = Ledger(scratch / path.name, durable=False)
        ledger.create()
        for entry in charged:
            ledger.charge(
                entry["release"], entry["study"], [Charge(**part) for part in entry["charges"]]
            )
        for decision in home.decisions():
            if decision.verdict == "approved":
                ledger.reserve(decision.spec.id, whole_budget(home, decision.spec))
        sync(ledger.path)
        if path.exists():
            path.replace(path.with_suffix(".old"))
        ledger.path.replace(path)
        home.audit.record("ledger rebuilt")
