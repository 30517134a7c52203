"""Starting a new audit log in place of a damaged one, without forgetting a privacy charge."""

from contextlib import suppress

from oncofusion.privacy.accounting import Charge
from oncofusion.storage.records import UnreadableError
from oncofusion_client.home.allowance import rebuild_ledger, whole_budget
from oncofusion_client.home.home import SiteHome
from oncofusion_client.release.ledger import Spending


def set_log_aside(home: SiteHome) -> list[str]:
    """Returns the studies that now count as spent in full."""
    with home.lock:
        logged = _legible_spending(home)
        held = None
        with suppress(UnreadableError):
            held = home.ledger.releases()
        # A release is charged before it is logged, so a sound ledger has all that the log lost.
        ledger_is_sound = held is not None and logged.keys() <= held.keys()
        in_full = {} if ledger_is_sound else _whole_budgets(home)
        known = logged | (held or {})
        spending = {release: cost for release, cost in known.items() if cost.study not in in_full}
        spending |= {f"all of {study}": cost for study, cost in in_full.items()}
        home.audit.set_aside(
            {
                "event": "charge carried over",
                "study": cost.study,
                "release": release,
                "charges": [charge.model_dump() for charge in cost.charges],
            }
            for release, cost in spending.items()
        )
        if not ledger_is_sound:
            rebuild_ledger(home)
        return list(in_full)


def _legible_spending(home: SiteHome) -> dict[str, Spending]:
    spending = {}
    for entry in home.audit.legible_entries():
        with suppress(KeyError, TypeError, ValueError):  # no charge, or a damaged one
            charges = [Charge(**part) for part in entry["charges"]]
            spending[str(entry["release"])] = Spending(str(entry["study"]), charges)
    return spending


def _whole_budgets(home: SiteHome) -> dict[str, Spending]:
    """With both records damaged, only the plans still bound what each study has spent."""
    specs = [item.spec for item in home.decisions() if item.begun and item.spec.plan.privacy]
    return {spec.id: Spending(spec.id, whole_budget(home, spec)) for spec in specs}
