"""Run a study, and keep all that crosses the wire. It runs under today's code or the last release.

Each line of its input is JSON: [SITES, CANDIDATES, PLAN, OUT]. It answers with any fault, or null.

It also scores the CANDIDATES with each member of the released model, as anyone who has it can.
"""

import json
import pickle
import sys
import tempfile
import traceback
from pathlib import Path

from flwr.common.serde import message_from_proto
from flwr.proto.message_pb2 import Message

from oncofusion.models.build import build_model
from oncofusion_client.data.folder import read_cohort
from oncofusion_sim.simulate import Plan, simulate, site_folders


def payload(content):
    message = message_from_proto(Message.FromString(content))
    return message.content.config_records["oncofusion"]["oncofusion"]


def member_scores(released, candidates):
    """By model and site: [members, samples] logits, and [members, samples, origins] chances."""
    found = {name: {} for name in released.predictors}
    for site, folder in site_folders(candidates).items():
        inputs = released.recipe.apply(read_cohort(folder).measurements)
        for name, predictor in released.predictors.items():
            model = build_model(name, released.plan, released.recipe)
            scores = model.score(predictor.weights, inputs)
            found[name][site] = scores.logit, scores.origin
    return found


def record(sites, candidates, plan, out):
    wire = []

    def tap(site, carrier):
        def carry(content):
            reply = carrier(content)
            wire.append((site, content, reply))
            return reply

        return carry

    with tempfile.TemporaryDirectory() as folder:
        outcome = simulate(site_folders(sites), Plan.model_validate(plan), Path(folder), tap=tap)
        predictions = {
            path.parent.name: path.read_text() for path in Path(folder).glob("*/*/predictions.csv")
        }
    recording = {
        "wire": [(site, payload(sent), payload(reply.result())) for site, sent, reply in wire],
        "member_scores": outcome.model and member_scores(outcome.model, candidates),
        "origins": outcome.model and outcome.model.recipe.origins,
        "predictions": predictions,  # the truth, which only the tests' checks may read
    }
    out.write_bytes(pickle.dumps(recording))


if __name__ == "__main__":
    for line in sys.stdin:
        sites, candidates, plan, out = json.loads(line)
        try:
            record(Path(sites), Path(candidates), plan, Path(out))
            print("null", flush=True)
        except Exception:  # noqa: BLE001
            print(json.dumps(traceback.format_exc()), flush=True)
