"""The study's report and model, which every site gets."""

from typing import Literal

from oncofusion.protocol.exchange import Exchange, Ready, Request

Delivered = Literal[
    "report.html", "model/model.json", "model/model.safetensors", "model/model-card.md"
]


class Deliver(Request):
    """Keep the study's report and model."""

    kind: Literal["deliver"] = "deliver"
    files: dict[Delivered, bytes]


DELIVER = Exchange(request=Deliver, reply=Ready, order=100, title="receipt")
