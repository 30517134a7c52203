"""Federated averaging on stock Flower: each fold in turn, with its members in one message."""

import sys
import time

import numpy as np
from flwr.app import ArrayRecord, ConfigRecord, Message, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import ServerApp

client = ClientApp()
server = ServerApp()


@client.train()
def train(message, context):
    sys.path.append(context.run_config["code"])
    import torch
    from safetensors.torch import load_file
    from torch.nn.utils import parameters_to_vector, vector_to_parameters

    from support.plain_torch import local_steps, new_model

    torch.set_num_threads(1)
    given, trained = message.content["weights"].to_numpy_ndarrays(), []
    for member in range(2):
        name = f"{message.content['task']['fold']}-{member}-{context.node_config['site']}"
        site = load_file(f"{context.run_config['folder']}/{name}")
        site["tables"] = [site[key] for key in sorted(site) if key.startswith("table")]
        model, optimiser = new_model(site, int(site["origins"]), 32, 4)
        if given:
            vector_to_parameters(torch.tensor(given[0][member]), model.parameters())
        local_steps(model, optimiser, site, 8, 0.3)
        trained.append(parameters_to_vector(model.parameters()).detach().numpy())
    return Message(RecordDict({"weights": ArrayRecord([np.stack(trained)])}), reply_to=message)


@client.query()
def name(message, context):
    return Message(RecordDict({"node": ConfigRecord(context.node_config)}), reply_to=message)


@server.main()
def run_folds(grid, context):
    while len(ids := list(grid.get_node_ids())) < 3:
        time.sleep(0.2)
    replies = grid.send_and_receive([Message(RecordDict(), node, "query") for node in ids])
    nodes = {reply.content["node"]["site"]: reply.metadata.src_node_id for reply in replies}
    started = time.perf_counter()
    for fold, held_out in enumerate([*sorted(nodes), None]):
        weights = []
        for _ in range(context.run_config["rounds"]):
            content = RecordDict(
                {"weights": ArrayRecord(weights), "task": ConfigRecord({"fold": fold})}
            )
            replies = grid.send_and_receive(
                [
                    Message(content, node, "train")
                    for site, node in nodes.items()
                    if site != held_out
                ]
            )
            weights = [
                np.mean(
                    [reply.content["weights"].to_numpy_ndarrays()[0] for reply in replies], axis=0
                )
            ]
    print(f"study seconds {time.perf_counter() - started}", flush=True)
