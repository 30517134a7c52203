"""When two sites mean the same marker, and the factor between their units."""

import math
import re
import unicodedata
from bisect import bisect
from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np

from oncofusion.errors import OncoFusionError
from oncofusion.preprocessing.synonyms import TUMOUR_MARKERS
from oncofusion.record import Array

_PREFIXES = {"f": 1e-15, "p": 1e-12, "n": 1e-9, "u": 1e-6, "m": 1e-3, "d": 0.1, "": 1.0, "k": 1e3}
_UNIT = r"([fpnumk]?)(?:(g|mol|i?u)\s?(?:/|per)\s?([umd]?)l|(?<=[fpnum])m)"
_NAME_AND_UNIT = re.compile(rf"(.+?)(?:\s*[(\[]\s*{_UNIT}\s*[)\]]|[\s,_]+(?=\w+/){_UNIT})")
# Between two digits a separator matters: 1-11 is not 11-1.
_SEPARATOR = re.compile(r"(?<=\w)[\s_.-]+(?=[^\W\d])|(?<=[^\W\d])[\s_.-]+(?=\w)")
_MASS = re.compile(r"(?:m/?z|m)?[ _]?(\d{2,4}\.\d{3,})(\D.*|)", re.IGNORECASE)
_SYNONYMS = {
    spelling: name
    for name in ("ca19-9", "ca15-3", "ca72-4", "cyfra21-1")
    for spelling in (name.replace("-", ""), name.replace("-", "."))
}
_PLAIN = str.maketrans({"\N{GREEK SMALL LETTER MU}": "u", "\N{EN DASH}": "-", "\N{HYPHEN}": "-"})


def _plain(name: str) -> str:
    text = unicodedata.normalize("NFKC", name).casefold().translate(_PLAIN)
    return text.replace("mcg/", "ug/").replace("[iu]/", "iu/")  # as prescriptions and UCUM write


def parse_marker(name: str) -> tuple[str, str, float]:
    """The marker's key, its kind of unit if the name gives one, and that unit's size."""
    if name.isalnum():
        return _SYNONYMS.get(key := name.casefold(), key), "", 1.0
    text = _plain(name)
    kind = ""
    size = 1.0
    if found := _NAME_AND_UNIT.fullmatch(text):
        prefix, amount, volume = found.groups()[1:4] if found[2] is not None else found.groups()[4:]
        text = found[1]
        kind = (amount or "mol").removeprefix("i")
        size = _PREFIXES[prefix] / _PREFIXES[volume or ""]
    key = re.sub(r"[\s_]+", "-", _SEPARATOR.sub("", text))
    return _SYNONYMS.get(key, key), kind, size


_KEYS = [[parse_marker(name)[0] for name in names.split(", ")] for names in TUMOUR_MARKERS]
ALIASES = {key: keys for keys in _KEYS for key in keys}


def _mass(name: str) -> tuple[float, str] | None:
    """Of a name such as `m/z 180.0634` or `180.0634@5.2`, with whatever follows it."""
    found = _MASS.fullmatch(name)
    return (float(found[1]), found[2].casefold()) if found else None


def with_unit_of(name: str, other: str) -> str:
    """`name`, with the unit that `other` gives, if it gives one."""
    text = _plain(other)
    found = _NAME_AND_UNIT.fullmatch(text)
    return f"{name} ({text[found.end(1) :].strip(' _,()[]')})" if found else name


def is_unit(text: str) -> bool:
    return any(parse_marker(f"x ({own})")[1] for own in {text.strip(), text.strip("()[] ")})


class Panel:
    """Marker names, which match whatever their case, spacing and unit."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = names

    @classmethod
    def union(cls, lists: Iterable[Sequence[str]], ppm: float = 0) -> Panel:
        """Each marker is spelt as the first list spells it, or the first that gives a unit."""
        spelling: dict[str, str] = {}
        previous: Sequence[str] = []
        for names in lists:
            if ppm and spelling and any(map(_mass, names[:100])):
                known = cls([*spelling.values()]).locate(names, ppm)[0] >= 0
                names = [
                    name
                    for name, found in zip(names, known, strict=True)
                    if not (found and _mass(name))
                ]
            parsed = [parse_marker(name) for name in names] if names != previous else []
            listed = {key for key, *_ in parsed}
            for name, (key, kind, _) in zip(names, parsed, strict=False):
                if key not in spelling:
                    aliases = (
                        own for own in ALIASES.get(key, ()) if own in spelling and own not in listed
                    )
                    key = next(aliases, key)
                if (
                    spelling.setdefault(key, name) != name
                    and kind
                    and not parse_marker(spelling[key])[1]
                ):
                    spelling[key] = name
            previous = names
        return cls([spelling[key] for key in sorted(spelling)])

    @cached_property
    def _exact(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(self.names)}

    @cached_property
    def _by_key(self) -> dict[str, int]:
        return {parse_marker(name)[0]: index for index, name in enumerate(self.names)}

    def repeated(self) -> tuple[str, str] | None:
        """Two names of one marker, if there are any."""
        if len(self._by_key) == len(self.names):
            return None
        places = (
            (index, self._by_key[parse_marker(name)[0]]) for index, name in enumerate(self.names)
        )
        return next(
            (self.names[first], self.names[last]) for first, last in places if first != last
        )

    def locate(self, names: Sequence[str], ppm: float = 0) -> tuple[Array, Array]:
        """Each name's place here, or -1, and the factor from the unit here to that name's."""
        places = np.array([self._exact.get(name, -1) for name in names], np.intp)
        factors = np.ones(len(names), np.float32)
        unplaced = {at: parse_marker(names[at]) for at in np.flatnonzero(places < 0).tolist()}
        for index, (key, kind, size) in unplaced.items():
            place = self._by_key.get(key, -1)
            if place < 0 and key in ALIASES:
                # Unless the other name is asked for too, as when a marker has two assays.
                asked = {parse_marker(name)[0] for name in names}
                free = (
                    self._by_key[own]
                    for own in ALIASES[key]
                    if own in self._by_key and own not in asked
                )
                place = next(free, -1)
            places[index] = place
            if place >= 0 and kind:
                _, own_kind, own_size = parse_marker(self.names[place])
                if own_kind not in ("", kind):
                    raise OncoFusionError(
                        f"{self.names[place]!r} and {names[index]!r} are one marker, in units that "
                        "cannot be converted."
                    )
                factors[index] = own_size / size if own_kind else 1
        if ppm and (places < 0).any():
            self._match_masses(names, places, ppm)
        return places, factors

    def _match_masses(self, names: Sequence[str], places: Array, ppm: float) -> None:
        """Closest pairs first, and each marker once."""
        wanted = [
            (mass, at) for at in np.flatnonzero(places < 0).tolist() if (mass := _mass(names[at]))
        ]
        own = sorted(
            (mass, at)
            for at, name in enumerate(self.names if wanted else ())
            if (mass := _mass(name))
        )
        values = [mass for (mass, _), _ in own]
        pairs = []
        taken = set(places.tolist())
        for (value, suffix), at in wanted:
            reach = value * ppm / 1e6
            near = own[bisect(values, value - reach) : bisect(values, value + reach)]
            pairs += [
                (abs(other - value), at, place)
                for (other, ending), place in near
                if ending == suffix
            ]
        for _, at, place in sorted(pairs):
            if places[at] < 0 and place not in taken:
                places[at] = place
                taken.add(place)


def evenly_chosen(markers: Sequence[str], most: int) -> list[str]:
    """At most so many, spread over the list."""
    return list(markers[:: math.ceil(len(markers) / most) or 1])
