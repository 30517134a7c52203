"""One DP-SGD step on 64 patients and one thread, against each of Opacus's modes.

Ours includes sampling, masking and cryptographic noise. Opacus gets its batch ready made, and uses
torch's ordinary generator.
"""

import json
import timeit
import warnings

import numpy as np
import torch
from opacus import GradSampleModule
from opacus.grad_sample import GradSampleModuleFastGradientClipping
from opacus.optimizers import DPOptimizer, DPOptimizerFastGradientClipping
from opacus.utils.fast_gradient_clipping_utils import DPTensorFastGradientClipping

from oncofusion.privacy.accounting import Charge
from oncofusion.study.plan import Plan
from oncofusion_client.release.private.noise import Curator, secret_generator
from support.opacus_twin import Twin, arguments, random_problem

BATCH = 64


def ours(model, weights, rows):
    learner, state = model.learner(rows), model.start(np.random.default_rng(0))
    budget = {"training": Charge(purpose="training", noise_multiplier=1, sample_rate=1, count=1)}

    def step():
        total = learner.update(weights, {}, 0, secret_generator()).summed
        model.combine(state, Curator(budget).noised("training", total) / BATCH, 0, [])

    return step


def opacus(model, weights, rows, ghost: bool):
    twin = Twin(model.network, weights)
    given = arguments(model.network.table(rows.inputs), rows, np.arange(BATCH))
    wrap = GradSampleModuleFastGradientClipping if ghost else GradSampleModule
    module = wrap(twin, loss_reduction="sum", strict=False)
    optimiser = (DPOptimizerFastGradientClipping if ghost else DPOptimizer)(
        torch.optim.SGD(twin.parameters(), lr=1e-6, momentum=0.5),
        noise_multiplier=1,
        max_grad_norm=1,
        expected_batch_size=BATCH,
        loss_reduction="sum",
    )

    def step():
        optimiser.zero_grad()
        losses = module(*given)
        (
            DPTensorFastGradientClipping(module, optimiser, losses, "sum")
            if ghost
            else losses.sum()
        ).backward()
        optimiser.step()

    return step


def main() -> None:
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    plan, rows = Plan.model_validate({"privacy": {}, "network": {"paths": "network"}}), []
    for inputs in (360, 2240):
        problem = random_problem(
            plan, [inputs // 2, inputs // 4, inputs // 4], BATCH, np.random.default_rng(0)
        )
        steps = [ours(*problem), opacus(*problem, ghost=False), opacus(*problem, ghost=True)]
        times = [[timeit.timeit(step, number=20) * 50 for step in steps] for _ in range(12)]
        own, hooks, ghost = np.median(times, axis=0)
        print(f"{inputs} inputs, ms: ours {own:.2f}, hooks {hooks:.2f}, ghost clipping {ghost:.2f}")
        rows.append((min(hooks, ghost) / own, own, min(hooks, ghost)))
    print(
        json.dumps(
            dict(zip(("ratio", "oncofusion_ms", "opacus_ms"), np.round(min(rows), 2), strict=True))
        )
    )


if __name__ == "__main__":
    main()
