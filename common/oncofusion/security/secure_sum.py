"""Adding the sites' vectors without seeing any one of them.

Each pair of sites agrees a secret by X25519. One adds, and the other subtracts, a ChaCha20 stream
drawn from it, so the streams cancel in the total and in nothing less. Values are fixed-point
integers modulo 2^32.
"""

import hashlib
import hmac
import json
from collections.abc import Collection, Mapping

import numpy as np
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from pydantic import Field

from oncofusion.record import Array, Record
from oncofusion.security.identity import Identity, is_signed
from oncofusion.study.spec import StudySpec

_SCALE = 2.0**22
_RANGE = 2.0**31 / _SCALE - 1  # of a total
ONE_COUNT = 1 / _SCALE  # counts in this unit add exactly, up to 2^24
CHECK_WORDS = 1  # a zero after the values, which is zero again only if the masks cancel


class MaskKey(Record):
    """A site's public key for one attempt at one study, signed by its identity key."""

    key: bytes = Field(min_length=32, max_length=32)
    signature: bytes = Field(max_length=128)

    def is_from(self, site: str, spec: StudySpec) -> bool:
        return is_signed(spec.sites[site], _statement(site, spec, self.key), self.signature)


def new_secret() -> bytes:
    return X25519PrivateKey.generate().private_bytes_raw()


def public_part(secret: bytes) -> bytes:
    return X25519PrivateKey.from_private_bytes(secret).public_key().public_bytes_raw()


def signed_key(secret: bytes, site: str, spec: StudySpec, identity: Identity) -> MaskKey:
    key = public_part(secret)
    return MaskKey(key=key, signature=identity.sign(_statement(site, spec, key)))


def _statement(site: str, spec: StudySpec, key: bytes) -> bytes:
    return b"oncofusion masking key\0" + spec.digest + key + site.encode()


class Masks:
    """One site's half."""

    def __init__(self, site: str, secret: bytes, keys: Mapping[str, MaskKey], salt: bytes) -> None:
        own = X25519PrivateKey.from_private_bytes(secret)
        self._site = site
        self._pairs = {
            peer: HKDF(hashes.SHA256(), 32, salt, json.dumps(sorted([site, peer])).encode()).derive(
                own.exchange(X25519PublicKey.from_public_bytes(theirs.key))
            )
            for peer, theirs in keys.items()
            if peer != site
        }

    def seal_for(self, peer: str, content: bytes) -> bytes:
        """Only that site can read it. One content may be sealed for each peer."""
        return self._cipher(peer).encrypt(self._nonce(self._site), content, None)

    def open_from(self, peer: str, sealed: bytes) -> bytes:
        """Raises ValueError unless that site sealed it for this one."""
        try:
            return self._cipher(peer).decrypt(self._nonce(peer), sealed, None)
        except InvalidTag:
            raise ValueError("not sealed by that site") from None

    def _cipher(self, peer: str) -> ChaCha20Poly1305:
        return ChaCha20Poly1305(hmac.digest(self._pairs[peer], b"sealed message", "sha256"))

    @staticmethod
    def _nonce(sender: str) -> bytes:
        return hashlib.sha256(sender.encode()).digest()[:12]

    def mask(self, values: Array, sites: Collection[str], occasion: bytes) -> Array:
        """`sites` are all that add to this vector. No `occasion` may be used for two vectors.

        Raises OverflowError unless the total must fit, whatever the other sites add.
        """
        if not np.abs(values).max(initial=0) <= _RANGE / len(sites):
            raise OverflowError("a value is not finite, or too large for the secure sum")
        words = np.zeros(len(values) + CHECK_WORDS, "<u4")
        words.view("<i4")[: len(values)] = np.rint(values * _SCALE)
        zeros = bytes(words.nbytes)
        stream = np.empty_like(words)
        for peer in sites:
            if peer != self._site:
                key = hmac.digest(self._pairs[peer], occasion, "sha256")
                cipher = Cipher(algorithms.ChaCha20(key, bytes(16)), None).encryptor()
                cipher.update_into(zeros, stream.view(np.uint8).data)
                (np.add if self._site < peer else np.subtract)(words, stream, out=words)
        return words


def total(vectors: list[Array]) -> Array:
    """The coordinator's half. Raises ValueError if the masks do not cancel."""
    words = vectors[0].copy()
    for vector in vectors[1:]:
        words += vector
    if words[-CHECK_WORDS:].any():
        raise ValueError("the masks do not cancel")
    return np.multiply(words[:-CHECK_WORDS].view("<i4"), 1 / _SCALE, dtype=np.float32)
