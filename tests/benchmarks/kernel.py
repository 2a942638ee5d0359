"""Kernels alone, with no daemon and no model, confined as in `workspace` mode.

K is the median time for a stock ipykernel to start through jupyter_client and return one result,
and C is the median `print(1)` on such a kernel. A kernel's CPU time and memory include its keeper's
and its first snapshot. PSS is read while all 32 are alive.
"""

import os
import statistics
import subprocess
import time

import anyio
import psutil
from jupyter_client.manager import start_new_kernel

from benchmarks.figures import Figure, seconds
from prime_lsp.kernel.guard import Guard
from prime_lsp.kernel.kernel import Kernel
from prime_lsp.kernel.launch import start_fork_server
from prime_lsp.kernel.spec import KernelSpec
from prime_lsp.settings.config import Config
from prime_lsp.settings.paths import Paths

KERNELS = 32
CELLS = 300


def measure(folder):
    starts, cells = zip(*(stock_kernel() for _ in range(3)), strict=True)
    k, c = statistics.median(starts), statistics.median(cells)
    yield Figure("K: a stock kernel's start", k * 1000, "ms")
    yield Figure("C: `print(1)` on a stock kernel", c * 1000, "ms")
    yield from anyio.run(_forked, folder.resolve(), k, c)


def stock_kernel():
    """K and C of one stock kernel, in seconds."""
    began = time.perf_counter()
    manager, client = start_new_kernel(stderr=subprocess.DEVNULL)

    def run():
        client.execute_interactive("print(1)", output_hook=lambda message: None)

    try:
        run()
        return time.perf_counter() - began, statistics.median(seconds(run) for _ in range(100))
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


async def _forked(folder, k, c):
    paths = Paths(folder / "home", folder / "home")
    paths.prepare()
    paths.token_file.write_text("token")
    env = {"PATH": os.environ["PATH"], "HOME": str(folder / "user")}
    (project := folder / "project").mkdir()
    async with anyio.create_task_group() as tasks:
        first, second, *many = (
            Kernel(
                KernelSpec(
                    str(n), project, env, "workspace", Config(), paths, records_changes=True
                ),
                None,
                Guard(),
                tasks,
            )
            for n in range(2 + KERNELS)
        )
        start_fork_server(paths)
        cold, warm = await _timed(first), await _timed(second)
        cell = statistics.median([await _timed(second) for _ in range(CELLS)])
        began, own_cpu = time.perf_counter(), time.process_time()
        async with anyio.create_task_group() as together:
            for kernel in many:
                together.start_soon(_timed, kernel)
        burst, own_cpu = time.perf_counter() - began, time.process_time() - own_cpu
        await anyio.sleep(2)  # Every snapshot is due by then.
        kernels = [psutil.Process(kernel.pid) for kernel in many]
        server = kernels[0].parent().parent()
        processes = [*kernels, *(kernel.parent() for kernel in kernels)]
        pss = sum(process.memory_full_info().pss for process in processes) / KERNELS
        figures = [
            Figure("Fork server's start to a first result", cold / k, "K"),
            Figure("CPU of the fork server", _cpu(server) * 1000, "ms"),
            Figure("A further kernel's start to its first result", warm / k, "K"),
            Figure("`print(1)`", cell / c, "C"),
            Figure(f"{KERNELS} kernels at once, one cell each", burst / k, "K", 2),
            Figure("CPU for each kernel", sum(map(_cpu, processes)) / KERNELS * 1000, "ms"),
            Figure("CPU of the host for each kernel", own_cpu / KERNELS * 1000, "ms"),
            Figure("PSS for each kernel", pss / 2**20, "MiB", 15),
        ]
        for kernel in (first, second, *many):
            await kernel.close()
    return figures


async def _timed(kernel):
    began = time.perf_counter()
    outcome = await kernel.execute("print(1)", timeout=60, stop=anyio.Event(), on_output=len)
    assert outcome.text == "1", outcome
    return time.perf_counter() - began


def _cpu(process):
    """From the scheduler's count, which is finer than the clock ticks that psutil reads."""
    total = 0
    for thread in process.threads():
        with open(f"/proc/{process.pid}/task/{thread.id}/schedstat") as counts:
            total += int(counts.read().split()[0])
    return total / 1e9
