"""A site's decision not to answer."""

from oncofusion.protocol.refusal import Reason


class RefusedError(Exception):
    """Only `reason` leaves. The message is for the site's own log."""

    def __init__(self, reason: Reason, detail: str) -> None:
        super().__init__(detail)
        self.reason = reason


def require_in_plan(condition: object, detail: str) -> None:
    if not condition:
        raise RefusedError(Reason.OUTSIDE_PLAN, detail)
