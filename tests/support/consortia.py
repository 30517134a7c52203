"""Made-up consortia whose truth is known: normal markers, shifted in the cancers."""

import numpy as np
import pandas as pd

from oncofusion_client.use.trained import TrainedModel

_PROFILE = np.array([1, 0.7, 0.5, 0.4, 0.3, 0, 0, 0, 0, 0])


def draw(rng, cancers, controls, gap):
    """`gap` is the distance between the classes, so the best AUROC is Phi(gap / sqrt 2)."""
    cancer = np.repeat([1, 0], [cancers, controls])
    effects = gap * _PROFILE / np.linalg.norm(_PROFILE)
    return rng.normal(cancer[:, None] * effects).round(5), cancer


def write_site(folder, values, cancer, modality="panel", **columns):
    folder.mkdir(parents=True, exist_ok=True)
    ids = pd.Index([f"{folder.name}-{at:05}" for at in range(len(cancer))], name="sample_id")
    pd.DataFrame({"cancer": cancer, **columns}, ids).to_csv(folder / "samples.csv")
    pd.DataFrame(values, ids).add_prefix("m").to_csv(folder / f"{modality}.csv")


def write_sites(root, rng, sizes, gap):
    """A site for each (cancers, controls). Returns the pooled rows and labels."""
    sites = [draw(rng, *size, gap) for size in sizes]
    for at, site in enumerate(sites):
        write_site(root / f"s{at:02}", *site)
    return tuple(map(np.concatenate, zip(*sites, strict=True)))


def scored(released, values, model):
    table = pd.DataFrame(values).add_prefix("m")
    return TrainedModel(released).predict({"panel": table}, model, explain=False)


def findings_of(results):
    return {finding.kind: finding for finding in results.findings}


def write_sparse_panel(root, rng, sizes=(300, 240, 200, 160), genes=60):
    """Synthetic allele fractions. A few genes are often mutated in cancers, and most seldom."""
    in_cancers = 0.4 / np.arange(1, genes + 1) ** 0.7
    for at, size in enumerate(sizes):
        cancer = np.arange(size) % 2
        mutated = rng.random((size, genes)) < np.where(cancer[:, None], in_cancers, 0.01)
        fractions = rng.lognormal(-5, 1, mutated.shape).clip(max=0.45).round(6)
        write_site(root / f"s{at:02}", fractions * mutated, cancer, "mutation")
