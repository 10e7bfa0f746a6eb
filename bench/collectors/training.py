"""What recording adds to the step time of a transformer's training loop on one GPU.

Usage: training.py BIN_FOLDER [--rounds N] [--ddp] [--modes none,launches,...]

Each mode has a process of its own. All stay alive and take turns on the GPU, so that heat and neighbours touch them
alike. A figure is the mean over all timed steps, flushes included. With --ddp, the model is wrapped in
DistributedDataParallel with an NCCL group of one rank, so that each step has flight entries. The mode `watched`
is `record --flight --cores`, followed by `warptape watch`.
"""

import argparse
import atexit
import contextlib
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

# Layers, width, batch, length, and steps in a turn. The less work a launch brings, the more the host's speed counts.
MODELS = {"124M-b48": (12, 768, 48, 1024, 4), "124M-b16": (12, 768, 16, 1024, 6)}
MODES = "none,none-again,kernels,launches,calls,torch.profiler"
DDP_MODES = "none,none-again,flight,watched"


def make_step(layers: int, width: int, batch: int, length: int, is_ddp: bool) -> Callable[[], None]:
    import torch
    from torch import nn

    vocabulary = 50304
    with torch.device("cuda"):
        embed = nn.Embedding(vocabulary, width)
        blocks = nn.ModuleList(
            nn.TransformerEncoderLayer(width, width // 64, 4 * width, 0.0, "gelu", batch_first=True, norm_first=True)
            for _ in range(layers)
        )
        mask = nn.Transformer.generate_square_subsequent_mask(length)
        tokens = torch.randint(vocabulary, (batch, length + 1))

    def forward(inputs: torch.Tensor) -> torch.Tensor:
        hidden = embed(inputs)
        for block in blocks:
            hidden = block(hidden, mask, is_causal=True)
        return nn.functional.linear(nn.functional.layer_norm(hidden, (width,)), embed.weight) * width**-0.5

    model = nn.ModuleList([embed, blocks])
    model.forward = forward
    if is_ddp:
        model = nn.parallel.DistributedDataParallel(model)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4, fused=True)

    def step() -> None:
        with torch.cuda.nvtx.range("forward"), torch.autocast("cuda", torch.bfloat16):
            loss = nn.functional.cross_entropy(model(tokens[:, :-1]).flatten(0, 1), tokens[:, 1:].flatten())
        with torch.cuda.nvtx.range("backward"):
            loss.backward()
        with torch.cuda.nvtx.range("optimizer"):
            optimizer.step()
            optimizer.zero_grad()

    return step


def work(mode: str, is_ddp: bool) -> None:
    """For each model's name on standard input, prints the seconds that a step takes."""
    import torch

    if is_ddp:
        torch.distributed.init_process_group("nccl", store=torch.distributed.HashStore(), rank=0, world_size=1)
    steps = {name: make_step(*model[:4], is_ddp) for name, model in MODELS.items()}
    make_step(1, 768, 1, 1024, is_ddp)()  # Loads the libraries.
    print(torch.cuda.get_device_name(), flush=True)
    for line in sys.stdin:
        name = line.strip()
        count = MODELS[name][4]
        # The first step, starting the profiler and collecting its results are not timed.
        with torch.profiler.profile() if mode == "torch.profiler" else contextlib.nullcontext():
            steps[name]()
            torch.cuda.synchronize()
            start = time.perf_counter()
            for _ in range(count):
                steps[name]()
            torch.cuda.synchronize()
            seconds = (time.perf_counter() - start) / count
        torch.cuda.empty_cache()
        print(seconds, flush=True)
    if is_ddp:
        torch.distributed.destroy_process_group()


def start(mode: str, warptape: str, folder: Path, is_ddp: bool) -> "subprocess.Popen[str]":
    command = [sys.executable, __file__, ".", "--work", mode, *["--ddp"] * is_ddp]
    variables = dict(os.environ)
    if mode in ("kernels", "launches", "calls"):
        variables["WARPTAPE_ACTIVITY"] = mode
        command = [warptape, "record", "-o", str(folder / mode), "--", *command]
    if mode in ("flight", "watched"):
        flags = ["--flight", "--cores"] if mode == "watched" else ["--flight"]
        command = [warptape, "record", *flags, "-o", str(folder / mode), "--", *command]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=variables)


def ask(worker: "subprocess.Popen[str]", line: str) -> str:
    assert worker.stdin and worker.stdout
    worker.stdin.write(line)
    worker.stdin.flush()
    answer: str = worker.stdout.readline()
    if not answer:
        sys.exit(f"{worker.args!r} ended early")
    return answer.strip()


def compare(programs: Path, folder: Path, modes: list[str], rounds: int, is_ddp: bool) -> None:
    warptape = str(programs.resolve() / "warptape")
    workers = {mode: start(mode, warptape, folder, is_ddp) for mode in modes}
    print(*{ask(worker, "") for worker in workers.values()})
    if "watched" in modes:
        atexit.register(subprocess.Popen([warptape, "watch", folder / "watched"]).kill)
    for name in MODELS:
        times: dict[str, list[float]] = {mode: [] for mode in modes}
        for turn in range(rounds):
            for mode in modes[turn % len(modes) :] + modes[: turn % len(modes)]:
                times[mode].append(float(ask(workers[mode], name + "\n")))
        base = statistics.mean(times[modes[0]])
        for mode, seconds in times.items():
            mean, error = statistics.mean(seconds), statistics.stdev(seconds) / rounds**0.5
            print(f"{name:9} {mode:15} {mean * 1e3:8.3f} ms {mean / base - 1:+7.2%} ± {error / base:.2%}", flush=True)
    for worker in workers.values():
        worker.communicate()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", type=Path)
    parser.add_argument("--rounds", type=int, default=6)
    parser.add_argument("--modes", help="the first is the baseline")
    parser.add_argument("--ddp", action="store_true")
    parser.add_argument("--keep", type=Path, help="a folder for the captures")
    parser.add_argument("--work", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.work:
        work(options.work, options.ddp)
        return
    modes = (options.modes or (DDP_MODES if options.ddp else MODES)).split(",")
    with tempfile.TemporaryDirectory() as folder:
        compare(options.programs, options.keep or Path(folder), modes, options.rounds, options.ddp)


if __name__ == "__main__":
    main()
