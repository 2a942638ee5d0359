"""The processor time that one model request costs us, with no kernel, log or daemon.

One conversation runs for 1,100 rounds against the scripted server, each adding a call and 300
characters of output. The time is that of the asking thread alone. A round's figure is the median of
the hundred rounds around it.
"""

import time
from statistics import median

import anyio

from benchmarks.figures import Figure
from prime_lsp.llm.gateway import preload
from support.model import ModelServer, cell
from support.model_lab import APIS, Lab, answered, user


def measure(folder):
    preload()
    for api in APIS:
        with ModelServer() as model:
            model.keep_bodies, model.rules = False, None
            model.respond(cell("print(rows[:10])"))
            costs = anyio.run(_converse, Lab(folder, model), api)
        for middle in (100, 1000):
            cost = median(costs[middle - 50 : middle + 50])
            yield Figure(f"Processor time of request {middle:,}, {api} API", cost * 1000, "ms")


async def _converse(lab, api):
    lab.use("lab/m", api=api)
    history, costs = [user("Hello")], []
    for _ in range(1100):
        started = time.thread_time()
        reply = await lab.ask(*history)
        costs.append(time.thread_time() - started)
        history += answered(reply, "row " * 75)
    await lab.gateway.aclose()
    return costs
