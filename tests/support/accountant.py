"""An independent account of what a site's audit log says it spent."""

import dp_accounting as dp


def recomputed(entries):
    """By dp-accounting's privacy loss distributions."""
    accountant, releases = dp.pld.PLDAccountant(value_discretization_interval=1e-3), {}
    for entry in entries:
        releases[entry.get("release")] = entry.get("charges", [])
    for charge in (charge for charges in releases.values() for charge in charges):
        step = dp.PoissonSampledDpEvent(
            charge["sample_rate"], dp.GaussianDpEvent(charge["noise_multiplier"])
        )
        accountant.compose(step, charge["count"])
    return accountant.get_epsilon(1e-5)
