"""The coordinator's folder. Commands and the service meet only here: no port gives control."""

import time
from pathlib import Path
from typing import Self

from filelock import FileLock

from oncofusion.errors import OncoFusionError, some
from oncofusion.security.audit import AuditLog
from oncofusion.security.enrolment import Address, Invitation, SiteCard
from oncofusion.security.identity import Identity, fingerprint
from oncofusion.storage.files import make_home, write_atomically
from oncofusion.storage.locks import is_held
from oncofusion.storage.records import Stored
from oncofusion_server.home import certificates

_SECONDS_UNTIL_OFFLINE = 25


class Members(Stored):
    remedy = "Restore it from a backup, or delete it and enrol each site again."
    keys: dict[str, str] = {}  # by site
    revoked: list[str] = []


class Presence(Stored):
    last_seen: dict[str, float] = {}  # by key


class CoordinatorHome:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.invitation_file = folder / "invitation.json"
        self.server_file = folder / "server.pem"
        self.members_file = folder / "members.json"
        self.presence_file = folder / "presence.json"
        self.service_lock = folder / ".run.lock"
        if not self.invitation_file.exists():
            raise OncoFusionError(
                f"{folder} is not a coordinator's home. Run `oncofusion coordinator init`, or give "
                "--home."
            )
        self.audit = AuditLog(folder / "audit.jsonl", role="coordinator")
        self.lock = FileLock(folder / ".state.lock")

    @classmethod
    def create(cls, folder: Path, address: Address) -> Self:
        make_home(folder)
        key, certificate = certificates.new_authority()
        write_atomically(folder / "authority-key.pem", key.to_pem())
        Invitation(address=address, authority=certificate).save(folder / "invitation.json")
        home = cls(folder)
        home.renew(address)
        return home

    def invitation(self) -> Invitation:
        return Invitation.load(self.invitation_file)

    def renew(self, address: Address, days: int = certificates.SERVER_DAYS) -> None:
        key = Identity.from_pem((self.folder / "authority-key.pem").read_bytes())
        authority = self.invitation().authority
        write_atomically(self.server_file, certificates.issue(key, authority, address.host, days))
        Invitation(address=address, authority=authority).save(self.invitation_file)
        self.audit.record("certificate", address=str(address))

    def members(self) -> Members:
        return Members.find(self.members_file) or Members()

    def enrol(self, card: SiteCard) -> None:
        with self.lock:
            members = self.members()
            if card.public_key in members.revoked:
                raise OncoFusionError(f"This key of {card.name} was revoked. It needs a new one.")
            for name, key in members.keys.items():
                if (name.lower() == card.name.lower()) != (key == card.public_key):
                    raise OncoFusionError(
                        f"{card.name} shares its name or key with the enrolled site {name}. To "
                        f"replace its key, first run `oncofusion coordinator revoke {name}`."
                    )
            keys = members.keys | {card.name: card.public_key}
            Members(keys=dict(sorted(keys.items())), revoked=members.revoked).save(
                self.members_file
            )
            self.audit.record("enrolled", site=card.name, fingerprint=fingerprint(card.public_key))

    def revoke(self, site: str) -> None:
        with self.lock:
            members = self.members()
            key = self.keys_of([site])[site]
            keys = {name: other for name, other in members.keys.items() if name != site}
            Members(keys=keys, revoked=[*members.revoked, key]).save(self.members_file)
            self.audit.record("revoked", site=site, fingerprint=fingerprint(key))

    def keys_of(self, sites: list[str]) -> dict[str, str]:
        keys = self.members().keys
        if unknown := sorted(set(sites) - set(keys)):
            raise OncoFusionError(
                f"Not enrolled: {some(unknown)}. Enrolled: {some(keys, 30) or 'none'}."
            )
        return {site: keys[site] for site in sorted(sites)}

    def is_serving(self) -> bool:
        return is_held(self.service_lock)

    def connections(self, keys: dict[str, str]) -> dict[str, str]:
        """For each site: online, offline, revoked, or unknown if the service cannot say."""
        enrolled = set(self.members().keys.values())
        seen = Presence.if_readable(self.presence_file) if self.is_serving() else Presence()
        if is_held(self.folder):  # the service's flag: it cannot write that file
            seen = None
        recent = time.time() - _SECONDS_UNTIL_OFFLINE

        def connection(key: str) -> str:
            if key not in enrolled:
                return "revoked"
            if seen is None:
                return "unknown"
            return "online" if seen.last_seen.get(key, 0) > recent else "offline"

        return {site: connection(key) for site, key in keys.items()}
