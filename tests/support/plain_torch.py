"""OncoFusion as one would write it in plain PyTorch: one member at a time, with autograd."""

import numpy as np
import torch
from torch import nn
from torch.nn import functional as F


class PlainOncoFusion(nn.Module):
    def __init__(self, codes: list[int], outputs: int, width: int, heads: int) -> None:
        super().__init__()
        self.first = nn.ModuleList(nn.Linear(size, width) for size in codes)
        self.second = nn.ModuleList(nn.Linear(width, width) for _ in codes)
        self.linear = nn.ModuleList(nn.Linear(size, outputs) for size in codes)
        self.auxiliary, self.score = nn.Linear(width, 1), nn.Linear(width, 1)
        self.attention, self.mix = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.out, self.heads = nn.Linear(width, outputs), heads

    def forward(self, tables: list[torch.Tensor], dropout: float):
        """Each table is [samples, codes per marker, markers]."""
        masks = [torch.rand(len(table), 1, table.shape[2]) >= dropout for table in tables]
        observed = torch.cat([mask.float().mean(dim=2) for mask in masks], dim=1).clamp(min=1e-3)
        codes = [
            (table * mask).flatten(1) / observed[:, at, None].clamp(min=0.35)
            for at, (table, mask) in enumerate(zip(tables, masks, strict=True))
        ]
        tokens = torch.stack(
            [
                second(F.silu(first(own)))
                for first, second, own in zip(self.first, self.second, codes, strict=True)
            ],
            dim=1,
        )
        alone, bias = self.auxiliary(tokens)[..., 0], observed.log()
        query, key, value = (
            self.attention(tokens).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        )
        attended = F.scaled_dot_product_attention(query, key, value, bias[:, None, None])
        tokens = tokens + self.mix(attended.transpose(1, 2).flatten(2))
        chance = alone.detach().sigmoid()
        weights = (self.score(tokens)[..., 0] + bias - 4 * chance * (1 - chance)).softmax(dim=1)
        linear = sum(layer(own) for layer, own in zip(self.linear, codes, strict=True))
        return self.out(F.silu((tokens * weights[..., None]).sum(dim=1))) + linear, alone


def local_steps(model, optimiser, site: dict, steps: int, dropout: float) -> None:
    rows = len(site["cancer"])
    size = int(np.clip(np.ceil(rows / steps), 16, 256))
    for batch in torch.from_numpy(
        np.resize(np.random.default_rng().permutation(rows), (steps, size))
    ):
        cancer = site["cancer"][batch]
        outputs, alone = model([table[batch] for table in site["tables"]], dropout)
        loss = F.binary_cross_entropy_with_logits(outputs[:, 0], cancer)
        loss = loss + 0.2 * F.binary_cross_entropy_with_logits(
            alone, cancer[:, None].expand_as(alone)
        )
        loss = (
            loss
            + 0.5
            * F.cross_entropy(
                outputs[:, 1:], site["origin"][batch], ignore_index=-1, reduction="sum"
            )
            / size
        )
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()


def as_tensors(network, rows, member: int) -> dict:
    own = rows.inner_fold != member
    return {
        "tables": [
            torch.from_numpy(np.nan_to_num(part[own])) for part in network.encode(rows.inputs)
        ],
        "cancer": torch.from_numpy(rows.cancer[own]).float(),
        "origin": torch.from_numpy(rows.origin[own]),
    }


def new_model(site: dict, origins: int, width: int, heads: int):
    model = PlainOncoFusion(
        [table[0].numel() for table in site["tables"]], 1 + origins, width, heads
    )
    return model, torch.optim.AdamW(model.parameters(), 0.01, fused=True)
