"""A Gloo job of two ranks that knows nothing of Warptape. Arguments: a file to meet at, and what rank 1 does."""

import ctypes
import importlib
import multiprocessing
import os
import sys
import time

import torch
import torch.distributed as dist


def reduce_gradients() -> None:
    dist.all_reduce(torch.ones(256))


def train(rank: int, meeting: str, fault: str, steps: int) -> None:
    dist.init_process_group("gloo", init_method=f"file://{meeting}", rank=rank, world_size=2)
    for _ in range(steps):
        reduce_gradients()
    if fault == "idle":
        transfers = [dist.P2POp(operation, torch.ones(4), 1 - rank) for operation in (dist.isend, dist.irecv)]
        for work in dist.batch_isend_irecv(transfers):
            work.wait()
        time.sleep(4)
    elif fault == "regroup":
        for _ in range(20):
            group = dist.new_group()
            dist.all_reduce(torch.ones(256), group=group)
            dist.destroy_process_group(group)
    elif fault == "watch_imports":
        before = set(sys.modules)
        print(f"rank {rank} waits for a dump", flush=True)
        while not os.path.exists(meeting + ".go"):
            time.sleep(0.05)
        if imported := sorted(set(sys.modules) - before):
            print("imported meanwhile:", *imported, file=sys.stderr, flush=True)
        assert "wave" not in before and importlib.import_module("wave")
    elif fault != "finish" and rank == 1:
        print("rank 1 is stuck", flush=True)
        if fault == "hold_gil":
            ctypes.PyDLL(None).sleep(60)
        else:
            # With no RANK, the collector learns the rank when the main thread next runs Python.
            time.sleep(0.5)
            time.sleep(60)
    reduce_gradients()
    dist.destroy_process_group()


if __name__ == "__main__":
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    arguments = (sys.argv[1], sys.argv[2], int(sys.argv[3]))
    # Rank 0 leaves through Python's exit, and rank 1 through os._exit.
    other = multiprocessing.get_context("fork").Process(target=train, args=(1, *arguments))
    other.start()
    train(0, *arguments)
    other.join()
    sys.exit(other.exitcode)
