"""A consortium of which only some patients take part, so that membership can be tested."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from oncofusion_client.data.folder import read_cohort
from oncofusion_sim.simulate import site_folders
from support.helpers import read_text_table


@dataclass(frozen=True)
class Trial:
    members: Path
    candidates: Path  # the members, and others like them

    @cached_property
    def cohorts(self):
        """The candidates, by site."""
        return {site: read_cohort(folder) for site, folder in site_folders(self.candidates).items()}

    @cached_property
    def took_part(self):
        ids = {site: read_text_table(self.members / site / "samples.csv") for site in self.cohorts}
        return {
            site: np.isin(cohort.sample_ids, ids[site].sample_id)
            for site, cohort in self.cohorts.items()
        }


def with_everyone(sites, root):
    (root / "members").symlink_to(sites)
    return Trial(root / "members", sites)


def with_half(sites, root, half=0, change=lambda site, samples: samples):
    """Half of each class and type takes part. `change` may alter each site's table of samples."""
    rng = np.random.default_rng(0)
    for site, folder in site_folders(sites).items():
        samples = read_text_table(folder / "samples.csv").sample(frac=1, random_state=rng)
        samples = samples.sort_values(
            list(samples.columns.intersection(["cancer", "cancer_type"])), kind="stable"
        )
        samples = change(site, samples.assign(takes_part=np.arange(len(samples)) % 2 == half))
        for name, rows in (("candidates", samples), ("members", samples[samples.takes_part])):
            (root / name / site).mkdir(parents=True)
            for path in folder.glob("*.csv"):
                table = (
                    rows.drop(columns="takes_part")
                    if path.stem == "samples"
                    else read_text_table(path)
                )
                table[table.sample_id.isin(rows.sample_id)].to_csv(
                    root / name / site / path.name, index=False
                )
    return Trial(root / "members", root / "candidates")


def with_rare_types(site, samples):
    """Gives the site types of ten candidates, of whom five take part."""
    if "cancer_type" not in samples:
        return samples
    typed = samples[samples.cancer_type != ""].groupby("cancer_type")
    is_rare = (typed.cumcount() < 10) & (typed.cancer_type.transform("size") >= 30)
    rare = is_rare.index[is_rare]
    names = pd.Series([f"rare {site} {at // 10}" for at in range(len(rare))], rare)
    return samples.assign(cancer_type=names.combine_first(samples.cancer_type))
