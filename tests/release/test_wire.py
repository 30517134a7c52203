"""What really crossed the wire in a study."""

import hashlib
import json

import numpy as np
import pandas as pd
import pytest
from flwr.common.serde import message_from_proto
from flwr.proto.message_pb2 import Message

from oncofusion.protocol.wire import read_reply, unwrap
from support.helpers import predictions, quick_plan, recorded_study


def replies(baseline, site):
    return [
        unwrap(message_from_proto(Message.FromString(content)))
        for sender, content in baseline.wire
        if sender == site
    ]


def arrays(item):
    if isinstance(item, np.ndarray):
        yield item
    elif isinstance(item, dict):
        for part in item.values():
            yield from arrays(part)
    elif isinstance(item, list):
        yield np.array([part for part in item if isinstance(part, int | float)])
        for part in item:
            yield from arrays(part)


@pytest.mark.parametrize("models", [None, ["random_forest", "naive_bayes", "radmc"]])
def test_no_reply_holds_an_id_a_path_or_a_per_patient_array(models, baseline, consortium, tmp_path):
    study = baseline
    if models:
        study = recorded_study(consortium, tmp_path, quick_plan(models=models, site_groups=2))
    scored = predictions(consortium, study.out, study.results.plan.models[0])
    for folder in consortium.iterdir():
        samples = pd.read_csv(folder / "samples.csv")
        groups = [samples, *(group for _, group in samples.groupby("cancer"))]
        lengths = {group[key].nunique() for group in groups for key in ("sample_id", "patient_id")}
        own = scored[scored.site == folder.name].probability.to_numpy()
        logits = np.log(own / (1 - own)).astype(np.float32)
        sent = replies(study, folder.name)
        assert len(sent) > 8
        for content in sent:
            for secret in (f"{folder.name}-S", f"{folder.name}-P", str(consortium)):
                assert secret.encode() not in content
            reply = read_reply(content)
            for array in arrays(reply.model_dump(exclude={"vectors"})):  # sized alike at all sites
                assert not lengths & set(array.shape)
                if reply.kind == "evaluation":
                    assert not np.isin(logits, array).any()


def test_the_audit_log_records_exactly_what_left(baseline):
    lines = (baseline.out / "sites/synthetic-a/audit.jsonl").read_text().splitlines()
    entries = [json.loads(line) for line in lines]
    sent = [hashlib.sha256(content).hexdigest() for content in replies(baseline, "synthetic-a")]
    assert [entry["sha256"] for entry in entries] == sent
    assert all(entry["request"]["sha256"] for entry in entries)


def test_updates_cross_the_wire_masked(baseline):
    sent = map(read_reply, replies(baseline, "synthetic-a"))
    sums = [reply for reply in sent if reply.kind in ("sums", "evaluation")]
    assert len(sums) == 8 and all(reply.vectors for reply in sums)
    for reply in sums:
        for words in reply.vectors.values():
            assert np.median(np.abs(words.view(np.int32) / 2**31)) > 0.3
