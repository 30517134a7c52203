"""Scoring through the Python API without explanations: one warm call, and a batch of 100,000.

The ratio is against the targets of 5 ms, and 0.1 ms a sample.
"""

import json
import statistics
import tempfile
import timeit
from pathlib import Path

import numpy as np
import pandas as pd

import oncofusion
from oncofusion_sim.synthetic import write_consortium

with tempfile.TemporaryDirectory() as scratch:
    write_consortium(Path(scratch), seed=0)
    model = oncofusion.simulate(scratch, models=["oncofusion"], training={"rounds": 5}).model
    tables = [
        pd.read_csv(f"{scratch}/synthetic-a/{name}.csv", index_col=0)
        for name in model.recipe.modalities
    ]
rows = pd.concat(tables, axis=1).apply(pd.to_numeric, errors="coerce")
one, many = rows.iloc[:1], rows.iloc[np.arange(100_000) % len(rows)].reset_index(drop=True)
call = 1000 * statistics.median(
    timeit.repeat(lambda: model.predict(one, explain=False), number=1, repeat=300)
)
each = min(timeit.repeat(lambda: model.predict(many, explain=False), number=1, repeat=3)) / 100
figures = {"ratio": min(5 / call, 0.1 / each), "one_call_ms": call, "ms_a_sample": each}
print(json.dumps({name: round(value, 3) for name, value in figures.items()}))
