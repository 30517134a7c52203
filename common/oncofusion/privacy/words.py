"""The guarantee, for an operator or an ethics board."""

import math


def guarantee(epsilon: float, delta: float) -> str:
    factor = math.ceil(math.exp(epsilon) * 10) / 10
    return (
        "Everything that a site releases in this study is differentially private for each of its "
        f"patients, with epsilon {epsilon:g} and delta {delta:g}. Adding or removing one patient, "
        f"with all their samples, makes any result at most {factor:,g} times more likely, apart "
        f"from a chance of 1 in {1 / delta:,.0f}. This holds whatever the coordinator and the "
        "other sites know or do. An epsilon near 1 is strong protection, and one near 8 is a weak "
        "formal limit."
    )
