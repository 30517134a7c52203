"""When two sites mean the same marker, and the factor between their units."""

import math
import re
import unicodedata
from bisect import bisect
from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np

from oncofusion.errors import OncoFusionError
from oncofusion.record import Array

_PREFIXES = {"f": 1e-15, "p": 1e-12, "n": 1e-9, "u": 1e-6, "m": 1e-3, "d": 0.1, "": 1.0, "k": 1e3}
_UNIT = r"([fpnumk]?)(?:(g|mol|i?u)\s?(?:/|per)\s?([umd]?)l|(?<=[fpnum])m)"
_NAME_AND_UNIT = re.compile(rf"(.+?)(?:\s*[(\[]\s*{_UNIT}\s*[)\]]|[\s,_]+(?=\w+/){_UNIT})")
# Between two digits a separator matters: 1-11 is not 11-1.
_SEPARATOR = re.compile(r"(?<=\w)[\s_.-]+(?=[^\W\d])|(?<=[^\W\d])[\s_.-]+(?=\w)")
_MASS = re.compile(r"(?:m/?z|m)?[ _]?(\d{2,4}\.\d{3,})(\D.*|)", re.IGNORECASE)
_SYNONYMS = {"ca199": "ca19-9", "ca153": "ca15-3", "ca724": "ca72-4", "cyfra211": "cyfra21-1"}
_PLAIN = str.maketrans({"\N{GREEK SMALL LETTER MU}": "u", "\N{EN DASH}": "-", "\N{HYPHEN}": "-"})


def parse_marker(name: str) -> tuple[str, str, float]:
    """The marker's key, its kind of unit if the name gives one, and that unit's size."""
    if name.isalnum():
        return _SYNONYMS.get(key := name.casefold(), key), "", 1.0
    text = unicodedata.normalize("NFKC", name).casefold().translate(_PLAIN)
    kind = ""
    size = 1.0
    if found := _NAME_AND_UNIT.fullmatch(text):
        prefix, amount, volume = found.groups()[1:4] if found[2] is not None else found.groups()[4:]
        text = found[1]
        kind = (amount or "mol").removeprefix("i")
        size = _PREFIXES[prefix] / _PREFIXES[volume or ""]
    key = re.sub(r"[\s_]+", "-", _SEPARATOR.sub("", text))
    return _SYNONYMS.get(key, key), kind, size


def _mass(name: str) -> tuple[float, str] | None:
    """Of a name such as `m/z 180.0634` or `180.0634@5.2`, with whatever follows it."""
    found = _MASS.fullmatch(name)
    return (float(found[1]), found[2].casefold()) if found else None


def is_unit(text: str) -> bool:
    return bool(parse_marker(f"x ({text.strip('()[] ')})")[1])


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
            for name in names if names != previous else ():
                key, kind, _ = parse_marker(name)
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
        for index in np.flatnonzero(places < 0).tolist():
            key, kind, size = parse_marker(names[index])
            places[index] = place = self._by_key.get(key, -1)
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
