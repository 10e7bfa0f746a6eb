"""What tracing adds to Triton kernels: the same scopes under Warptape and under Proton, and `record --waits`.

It needs Warptape's pip package, PyTorch and Triton 3.6. Arguments choose among `scopes` and `waits`.
Proton warns once for each warp whose buffer has wrapped, so bench/run filters the output.
"""

import contextlib
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import torch
import triton
import triton.language as tl
import triton.profiler as proton
import triton.profiler.language as proton_language

import warptape
import warptape.triton as wt
from warptape.layout import COMMAND

SIDE = 4096
HEADS = 32
ROUNDS = 3
LAUNCHES = 5

proton_language.enable_semantic("triton")


class NoScope(contextlib.nullcontext[None]):
    def __init__(self, name: str, _semantic: object = None) -> None:
        super().__init__()


@triton.jit
def matmul(a: tl.tensor, b: tl.tensor, c: tl.tensor, side: tl.constexpr, scope: tl.constexpr) -> None:
    rows = tl.program_id(0) * 128 + tl.arange(0, 128)
    columns = tl.program_id(1) * 256 + tl.arange(0, 256)
    depth = tl.arange(0, 64)
    left, right = a + rows[:, None] * side + depth[None, :], b + depth[:, None] * side + columns[None, :]
    total = tl.zeros((128, 256), tl.float32)
    with scope("loop"):
        for _ in range(side // 64):
            with scope("step"):
                total = tl.dot(tl.load(left), tl.load(right), total)
            left += 64
            right += 64 * side
    with scope("store"):
        tl.store(c + rows[:, None] * side + columns[None, :], total.to(tl.bfloat16))


@triton.jit
def attention(
    q: tl.tensor, k: tl.tensor, v: tl.tensor, out: tl.tensor, length: tl.constexpr, scope: tl.constexpr
) -> None:
    head = tl.program_id(1) * length * 128
    own = head + (tl.program_id(0) * 128 + tl.arange(0, 128))[:, None] * 128 + tl.arange(0, 128)[None, :]
    others = head + tl.arange(0, 64)[:, None] * 128 + tl.arange(0, 128)[None, :]
    query = tl.load(q + own)
    peak, weight = tl.full((128,), -float("inf"), tl.float32), tl.zeros((128,), tl.float32)
    total = tl.zeros((128, 128), tl.float32)
    for first in range(0, length * 128, 64 * 128):
        with scope("scores"):
            scores = tl.dot(query, tl.trans(tl.load(k + others + first))) * 0.088
        with scope("softmax"):
            higher = tl.maximum(peak, tl.max(scores, 1))
            shares, fade = tl.exp(scores - higher[:, None]), tl.exp(peak - higher)
            weight, peak = weight * fade + tl.sum(shares, 1), higher
        with scope("values"):
            total = tl.dot(shares.to(tl.bfloat16), tl.load(v + others + first), total * fade[:, None])
    tl.store(out + own, (total / weight[:, None]).to(tl.bfloat16))


class Problem:
    def __init__(self) -> None:
        torch.manual_seed(0)
        self.inputs = torch.randn(3, SIDE, SIDE, device="cuda", dtype=torch.bfloat16)
        self.result = torch.empty_like(self.inputs[0])

    def matmul(self, scope: type, stages: int = 3) -> None:
        matmul[SIDE // 128, SIDE // 256](*self.inputs[:2], self.result, SIDE, scope, num_warps=8, num_stages=stages)

    def attention(self, scope: type) -> None:
        attention[SIDE // 128, HEADS](*self.inputs, self.result, SIDE, scope, num_warps=8, num_stages=3)


@contextlib.contextmanager
def tracing_with(tool: str) -> Iterator[type]:
    """Yields the class of the tool's scopes."""
    with tempfile.TemporaryDirectory() as folder:
        if tool == "none":
            yield NoScope
        elif tool == "Warptape":
            with warptape.Session(folder):
                yield wt.scope
        else:
            # Proton keeps only each warp's last 64 events in so small a buffer, but decodes larger ones for minutes.
            mode = proton.mode.Default(buffer_type=tool.split()[1], buffer_size=4096)
            proton.start(str(Path(folder) / "profile"), backend="instrumentation", mode=mode)
            yield proton_language.scope
            proton.finalize()


def kernel_microseconds(launch: Callable[[type], None], scope: type, name: str) -> float:
    """The kernel's own time, without the time that Proton then takes to read its buffers.

    Every launch follows a pause, as it must under Proton, so that no tool meets a hotter GPU than another.
    """
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        for _ in range(LAUNCHES):
            time.sleep(0.01)
            try:
                launch(scope)
            except RuntimeError as error:
                # Proton fails to decode some launches, after they have run.
                if "Clock overflow" not in str(error):
                    raise
            torch.cuda.synchronize()
    return float(statistics.median(each.device_time for each in profile.events() if each.name == name))


def scopes() -> None:
    problem = Problem()
    for name in ("matmul", "attention"):
        times: dict[str, list[float]] = {"none": [], "Warptape": [], "Proton shared": [], "Proton global": []}
        results = {}
        for tool in [*times] * ROUNDS:
            problem.result.zero_()
            with tracing_with(tool) as scope:
                times[tool].append(kernel_microseconds(getattr(problem, name), scope, name))
            results[tool] = problem.result.clone()
        for tool, rounds in times.items():
            middle, is_equal = statistics.median(rounds), torch.equal(results[tool], results["none"])
            added = middle / statistics.median(times["none"]) - 1
            spread = f"{min(rounds):.1f} to {max(rounds):.1f}"
            print(f"{name:9} {tool:13} {middle:7.1f} us {added:+6.1%} ({spread}) {is_equal=}", flush=True)


def time_stages(stages: int) -> None:
    problem = Problem()
    rounds = [
        triton.testing.do_bench(lambda: problem.matmul(NoScope, stages), warmup=5, rep=30, return_mode="median")
        for _ in range(ROUNDS)
    ]
    print(1000 * statistics.median(rounds))


def waits() -> None:
    for stages in (1, 4):
        job = [sys.executable, __file__, "--stages", str(stages)]
        with tempfile.TemporaryDirectory() as folder:
            record = [str(COMMAND), "record", "--waits", "-o", folder, "--"]
            plain, traced = (float(subprocess.check_output(command)) for command in (job, record + job))
            report = json.loads(subprocess.check_output([COMMAND, "report", "--json", folder]))
        print(f"num_stages={stages}: {plain:.1f} us, with --waits {traced:.1f} us, {traced / plain - 1:+.1%}")
        for scope in next(each for each in report["kernels"] if each["name"] == "matmul")["roles"][0]["scopes"]:
            print(f"  {scope['share']:6.1%} {scope['name']}")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--stages"]:
        time_stages(int(sys.argv[2]))
    else:
        for part in sys.argv[1:] or ["scopes", "waits"]:
            {"scopes": scopes, "waits": waits}[part]()
