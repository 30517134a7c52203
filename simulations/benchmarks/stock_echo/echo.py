"""The cheapest round that stock Flower allows: one tensor, sent back as it came."""

import time

import numpy as np
from flwr.app import ArrayRecord, Message, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import ServerApp

client = ClientApp()
server = ServerApp()


@client.train()
def send_back(message, context):
    return Message(message.content, reply_to=message)


@server.main()
def run_rounds(grid, context):
    while len(nodes := list(grid.get_node_ids())) < context.run_config["nodes"]:
        time.sleep(0.2)
    for _ in range(context.run_config["rounds"]):
        content = RecordDict(
            {"weights": ArrayRecord([np.random.default_rng().random(250_000, "f4")])}
        )
        started = time.perf_counter()
        replies = list(grid.send_and_receive([Message(content, node, "train") for node in nodes]))
        if len(replies) == len(nodes) and all(reply.has_content() for reply in replies):
            print(f"round seconds {time.perf_counter() - started}", flush=True)
