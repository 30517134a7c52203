"""A site's long-term key. It authenticates the site to the coordinator, and signs masking keys."""

import hashlib
import re
from typing import Annotated, Self

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from pydantic import AfterValidator

from oncofusion.errors import OncoFusionError

_SCHEME = ec.ECDSA(hashes.SHA384())
_FINGERPRINT_DIGITS = 32


class Identity:
    """ECDSA on P-384, which Flower's node authentication requires."""

    def __init__(self, key: ec.EllipticCurvePrivateKey | None = None) -> None:
        self.key = key or ec.generate_private_key(ec.SECP384R1())
        self.public = _public_text(self.key.public_key())

    @classmethod
    def from_pem(cls, content: bytes) -> Self:
        key = serialization.load_pem_private_key(content, None)
        if not isinstance(key, ec.EllipticCurvePrivateKey):
            raise ValueError("not an elliptic-curve key")
        return cls(key)

    def to_pem(self) -> bytes:
        return self.key.private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.PKCS8,
            serialization.NoEncryption(),
        )

    def sign(self, statement: bytes) -> bytes:
        return self.key.sign(statement, _SCHEME)


def is_signed(public: str, statement: bytes, signature: bytes) -> bool:
    try:
        _load(public).verify(signature, statement, _SCHEME)
    except InvalidSignature:
        return False
    return True


def fingerprint(public: str) -> str:
    """128 bits of the key's SHA-256, in groups that can be read out over the phone."""
    return read_fingerprint(hashlib.sha256(public.encode()).hexdigest()[:_FINGERPRINT_DIGITS])


def read_fingerprint(text: str) -> str:
    digits = re.sub(r"[\s:-]", "", text.lower())
    if not re.fullmatch(f"[0-9a-f]{{{_FINGERPRINT_DIGITS}}}", digits):
        raise OncoFusionError(f"{text!r} is not a fingerprint, which has 8 groups of 4 digits.")
    return "-".join(re.findall("....", digits))


def _load(public: str) -> ec.EllipticCurvePublicKey:
    try:
        key = serialization.load_pem_public_key(public.encode())
    except ValueError, UnsupportedAlgorithm:
        raise ValueError("not a public key") from None
    if not (isinstance(key, ec.EllipticCurvePublicKey) and isinstance(key.curve, ec.SECP384R1)):
        raise ValueError("not a P-384 key")
    return key


def _public_text(key: ec.EllipticCurvePublicKey) -> str:
    encoding = serialization.Encoding.PEM
    layout = serialization.PublicFormat.SubjectPublicKeyInfo
    return key.public_bytes(encoding, layout).decode()


# One spelling per key, so that keys and fingerprints can be compared as text.
PublicKey = Annotated[str, AfterValidator(lambda text: _public_text(_load(text)))]
