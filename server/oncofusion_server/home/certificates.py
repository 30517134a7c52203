"""The consortium's certificate authority, and the certificate of its public port."""

import ipaddress
import secrets
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from oncofusion.security.identity import Identity

_AUTHORITY_DAYS = 20 * 365
SERVER_DAYS = 397  # the longest that some TLS clients accept


def new_authority() -> tuple[Identity, str]:
    own = Identity()
    name = _name(f"OncoFusion consortium {secrets.token_hex(4)}")
    builder = _builder(name, name, own, own, _AUTHORITY_DAYS, is_authority=True)
    return own, _pem(builder.sign(own.key, hashes.SHA384()))


def issue(authority: Identity, certificate: str, host: str, days: int = SERVER_DAYS) -> bytes:
    """A new key and its certificate in one PEM file, so that both are replaced together."""
    own = Identity()
    issuer = x509.load_pem_x509_certificate(certificate.encode()).subject
    try:
        place: x509.GeneralName = x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        place = x509.DNSName(host)
    builder = (
        _builder(_name("OncoFusion coordinator"), issuer, own, authority, days, is_authority=False)
        .add_extension(x509.SubjectAlternativeName([place]), critical=False)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
    )
    return own.to_pem() + _pem(builder.sign(authority.key, hashes.SHA384())).encode()


def expiry(content: bytes) -> datetime:
    return x509.load_pem_x509_certificates(content)[0].not_valid_after_utc


def _builder(
    subject: x509.Name,
    issuer: x509.Name,
    own: Identity,
    signer: Identity,
    days: int,
    is_authority: bool,
) -> x509.CertificateBuilder:
    start = datetime.now(UTC) - timedelta(days=1)
    public = own.key.public_key()
    usage = x509.KeyUsage(
        digital_signature=not is_authority,
        key_cert_sign=is_authority,
        crl_sign=is_authority,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        encipher_only=False,
        decipher_only=False,
    )
    signed_by = x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.key.public_key())
    end = start + timedelta(days=days)
    return (
        x509.CertificateBuilder(issuer, subject, public, x509.random_serial_number(), start, end)
        .add_extension(x509.BasicConstraints(is_authority, 0 if is_authority else None), True)
        .add_extension(usage, critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(public), critical=False)
        .add_extension(signed_by, critical=False)
    )


def _name(text: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, text)])


def _pem(certificate: x509.Certificate) -> str:
    return certificate.public_bytes(serialization.Encoding.PEM).decode()
