"""A site's secrets for one attempt at a study, and what it shares with each other site."""

import hashlib
import hmac
import json
from collections.abc import Mapping
from dataclasses import dataclass

from oncofusion.protocol.refusal import Reason
from oncofusion.record import Array
from oncofusion.security.secure_sum import MaskKey, Masks, public_part
from oncofusion.study.spec import StudySpec
from oncofusion_client.release.refusal import RefusedError, require_in_plan


@dataclass(frozen=True)
class Addend:
    """A site's exact share of a secure sum, before it is masked."""

    values: Array
    sites: tuple[str, ...]  # all that add to this sum
    # The mask depends on both of these. Sites that were asked different things then produce noise,
    # and a site restored from a backup cannot be made to use one mask on two answers.
    label: tuple[str | int, ...]  # the first names the sum in the site's log
    question: bytes


class Keyring:
    def __init__(self, spec: StudySpec, site: str, secret: bytes) -> None:
        self._spec = spec
        self._site = site
        self._secret = secret
        self._dealer = min(spec.sites)  # of the fingerprints' key
        self._masks: Masks | None = None

    def adopt(self, keys: Mapping[str, MaskKey]) -> None:
        """Every site's public key for this attempt, as the coordinator passes them on."""
        require_in_plan(set(keys) == set(self._spec.sites), "Not the sites that were approved.")
        for site, key in keys.items():
            is_stale = site == self._site and key.key != public_part(self._secret)
            if is_stale or not key.is_from(site, self._spec):
                raise RefusedError(Reason.PEER_KEY, f"The masking key of {site} is not its own.")
        self._masks = Masks(self._site, self._secret, keys, self._spec.digest)

    def mask(self, addend: Addend) -> Array:
        occasion = hashlib.sha256(addend.question).digest() + json.dumps(addend.label).encode()
        try:
            return self._adopted.mask(addend.values, addend.sites, occasion)
        except OverflowError as error:
            raise RefusedError(Reason.DIVERGED, f"In {addend.label[0]}, {error}.") from None

    def sealed_fingerprint_keys(self) -> dict[str, bytes]:
        """The first site deals that key to the others, past the coordinator."""
        peers = [site for site in self._spec.sites if site != self._site == self._dealer]
        return {peer: self._adopted.seal_for(peer, self._own_fingerprint_key) for peer in peers}

    def fingerprint_key(self, sealed: bytes) -> bytes:
        if self._site == self._dealer:
            return self._own_fingerprint_key
        try:
            return self._adopted.open_from(self._dealer, sealed)
        except ValueError:
            raise RefusedError(Reason.PEER_KEY, f"The key is not from {self._dealer}.") from None

    @property
    def _own_fingerprint_key(self) -> bytes:
        return hmac.digest(self._secret, b"fingerprints", "sha256")

    @property
    def _adopted(self) -> Masks:
        if self._masks is None:
            raise RefusedError(Reason.OUTSIDE_PLAN, "The sites' keys have not come yet.")
        return self._masks
