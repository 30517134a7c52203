"""The two files that a site and its coordinator exchange once. Neither holds a secret."""

import re
from typing import Self

from cryptography import x509
from pydantic import Field, field_validator

from oncofusion.errors import OncoFusionError
from oncofusion.record import Record
from oncofusion.security.identity import PublicKey
from oncofusion.storage.records import Stored
from oncofusion.study.spec import NAME

_HOST = r"[A-Za-z0-9](?:[A-Za-z0-9.-]{0,251}[A-Za-z0-9])?|[0-9A-Fa-f:]{2,39}"


class Address(Record):
    host: str = Field(pattern=f"^(?:{_HOST})$")
    port: int = Field(gt=0, lt=2**16)

    @classmethod
    def parse(cls, text: str) -> Self:
        found = re.fullmatch(rf"(?:https://)?\[?({_HOST})\]?:(\d{{1,5}})/?", text)
        if not found or not 0 < int(found[2]) < 2**16:
            raise OncoFusionError(f"{text!r} is not a host and port, such as example.org:8443.")
        return cls(host=found[1], port=int(found[2]))

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


class SiteCard(Stored):
    name: str = Field(pattern=NAME)
    public_key: PublicKey


class Invitation(Stored):
    address: Address
    authority: str  # the consortium's CA certificate

    @field_validator("authority")
    @classmethod
    def _one_certificate(cls, text: str) -> str:
        if len(x509.load_pem_x509_certificates(text.encode())) != 1:
            raise ValueError("not one certificate")
        return text
