"""What a coordinator who follows the protocol holds after a study, read without the product."""

import json
import os
import pickle
import subprocess
import sys
from collections import defaultdict
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import msgpack
import numpy as np
from scipy.special import expit, logit

_WHOLE_NUMBERS = {"sizes", "flagged", "curve", "transform"}
_LOG, _LOGIT = 1, 2
_UNIT_OF_SUMS = 2.0**-22


def record(trial, plan, release=None):
    """By today's code, or by a release's."""
    out = trial.members.with_name("recording.pickle")
    recorder = _recorder(**(release.path if release else {}))
    job = [str(trial.members), str(trial.candidates), plan, str(out)]
    print(json.dumps(job), file=recorder.stdin, flush=True)
    if fault := json.loads(recorder.stdout.readline()):
        raise AssertionError(fault)
    kept = pickle.loads(out.read_bytes())
    out.unlink()
    return Recording(**kept)


@cache
def _recorder(**variables):
    """It is kept for later studies, since loading takes longer than a small study does."""
    return subprocess.Popen(
        [sys.executable, Path(__file__).with_name("recorder.py")],
        env=os.environ | variables,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )


def decoded(item, name=""):
    """Arrays cross the wire with no type, which their fields' names imply."""
    if isinstance(item, list):
        return [decoded(part, name) for part in item]
    if not isinstance(item, dict):
        return item
    if item.keys() != {"shape", "bytes"}:
        return {
            key: decoded(part, name if name == "vectors" else key) for key, part in item.items()
        }
    size = len(item["bytes"]) // max(1, np.prod(item["shape"], dtype=int))
    kind = "u" if name in ("vectors", "by_view") else "i" if name in _WHOLE_NUMBERS else "f"
    return np.frombuffer(item["bytes"], f"<{kind}{size or 4}").reshape(item["shape"])


@dataclass(frozen=True)
class Scale:
    """One modality's way from values to standard scores."""

    markers: list
    lower: np.ndarray
    upper: np.ndarray
    below: np.ndarray
    above: np.ndarray
    curve: np.ndarray
    unit: np.ndarray
    centre: np.ndarray
    scale: np.ndarray
    quantiles: np.ndarray | None  # of the normal scores, which release 0.1.0 lacks
    normal: np.ndarray | None

    @classmethod
    def of(cls, sent):
        for step in sent.get("steps", []):
            sent = sent | step
        sent = {
            "curve": sent.get("transform"),
            "quantiles": None,
            "normal": sent.get("scores"),
        } | sent
        return cls(**{name: sent[name] for name in cls.__dataclass_fields__})

    def scores(self, values, censoring=0):
        values = np.where(censoring < 0, self.below, np.where(censoring > 0, self.above, values))
        values = values.clip(self.lower, self.upper).astype(float)
        bent = np.where(self.curve == _LOG, np.arcsinh(values / self.unit), values)
        bent = np.where(self.curve == _LOGIT, logit(values.clip(1e-3, 1 - 1e-3)), bent)
        standard = ((bent - self.centre) / self.scale).clip(-6, 6)
        if self.quantiles is None:
            return standard
        within, beyond = _along(standard, self.quantiles, self.normal)
        return within + 0.1 * np.arcsinh(beyond * self._slope)

    @property
    def _slope(self):
        return np.ptp(self.normal, axis=1) / np.ptp(self.quantiles, axis=1)

    def scores_of(self, assay):
        return self.scores(*assay.columns(self.markers))

    def values(self, scores):
        if self.quantiles is not None:
            within, beyond = _along(scores, self.normal, self.quantiles)
            scores = within + np.sinh((beyond / 0.1).clip(-50, 50)) / self._slope
        bent = scores * self.scale.astype(float) + self.centre
        values = np.where(self.curve == _LOG, np.sinh(bent.clip(-50, 50)) * self.unit, bent)
        return np.where(self.curve == _LOGIT, expit(bent), values)


def _along(values, sources, targets):
    within = np.transpose([*map(np.interp, values.T, sources, targets, strict=True)])
    return within, values - values.clip(sources[:, 0], sources[:, -1])


@dataclass
class Recording:
    wire: list
    member_scores: dict
    origins: list
    predictions: dict

    @cached_property
    def _exchanges(self):
        found = defaultdict(list)
        for site, sent, reply in self.wire:
            request = decoded(msgpack.unpackb(sent)["request"])
            found[request["kind"]].append((site, request, decoded(msgpack.unpackb(reply))))
        return found

    def exchanges(self, kind):
        """Each site's name, request and reply."""
        return self._exchanges[kind]

    @cached_property
    def plan(self):
        return self.exchanges("propose")[0][1]["spec"]["plan"]

    @cached_property
    def descriptions(self):
        return {site: reply for site, _, reply in self.exchanges("describe")}

    @cached_property
    def recipes(self):
        sent = (request["recipes"].items() for _, request, _ in self.exchanges("prepare"))
        return {fold: recipe for items in sent for fold, recipe in items}

    @cached_property
    def training_sites(self):
        """By fold."""
        sites = defaultdict(list)
        for site, request, _ in self.exchanges("contrast"):
            for fold in request["drafts"]:
                sites[fold].append(site)
        return sites

    def totals(self, kind):
        """Each secure sum, by its name and round."""
        words = {}
        for _, request, reply in self.exchanges(kind):
            for name, vector in reply.get("vectors", {}).items():
                key = name, request.get("round", 0)
                words[key] = words.get(key, 0) + vector
        return {key: total[:-1].view("<i4") * _UNIT_OF_SUMS for key, total in words.items()}

    @cached_property
    def class_sums(self):
        """By fold and modality: the scale, and [count, total, squares] by member, class, marker."""
        drafts = {
            fold: draft
            for _, request, _ in self.exchanges("contrast")
            for fold, draft in request["drafts"].items()
        }
        found = {}
        for (fold, _), total in self.totals("contrast").items():
            scales = {name: Scale.of(sent) for name, sent in drafts[fold]["scalings"].items()}
            widths = [len(scale.markers) for scale in scales.values()]
            # No table of these tests is wide, so either all or none are split by member.
            members = (len(total) - sum(6 + 2 * width for width in widths)) // (6 * sum(widths))
            left = total * drafts[fold]["patients"]
            for name, width in zip(scales, widths, strict=True):
                _, sums, left = np.split(left, np.cumsum([6 + 2 * width, 6 * members * width]))
                found[fold, name] = scales[name], sums.reshape(3, members, 2, width)
        return found
