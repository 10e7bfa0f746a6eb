"""A Gloo job for torchrun that knows nothing of Warptape. Its argument says what goes wrong on the last rank."""

import ctypes
import datetime
import os
import signal
import sys
import threading
import time

import torch
import torch.distributed as dist

FAULT = sys.argv[1]
# The fault comes this many steps later.
LATE = int(sys.argv[2]) if len(sys.argv) > 2 else 0
IS_FAULTY = int(os.environ["RANK"]) == int(os.environ["WORLD_SIZE"]) - 1


def read_from_dead_mount() -> None:
    os.read(os.pipe()[0], 1)


def hold_the_gil() -> None:
    ctypes.PyDLL(None).sleep(100)


def wait_for_the_test() -> None:
    while not os.path.exists(os.environ["WARPTAPE_DIR"] + "/go on"):
        time.sleep(0.1)


def check_sample() -> None:
    raise ValueError("corrupt sample in shard 17")


def fail_beside_a_thread() -> None:
    threading.Thread(target=read_from_dead_mount).start()
    check_sample()


def fail_in_a_call() -> None:
    # With a reference left, the group does not wait for the call at exit.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(dist.group.WORLD))
    dist.all_reduce(torch.ones(8), async_op=True)
    sys.exit(1)


class SlowToFree:
    def __del__(self, write=os.write, sleep=time.sleep) -> None:
        sleep(3)
        write(1, b"shutting down\n")
        sleep(100)


class Samples(torch.utils.data.Dataset):
    def __len__(self) -> int:
        return {"cancel": 100_000, "checkpoint": 400}.get(FAULT, LATE + 6)

    def __getitem__(self, index: int) -> torch.Tensor:
        if index == 3 and (FAULT == "all_loaders" or (FAULT == "loader" and IS_FAULTY)):
            read_from_dead_mount()
        return torch.ones(8)


FAULTS = {
    "raise": check_sample,
    "caught": check_sample,
    "wrapped": check_sample,
    "asynchronous": fail_in_a_call,
    "vanish": lambda: os._exit(0),
    "size": lambda: dist.all_reduce(torch.ones(64)),
    "raise_and_stay": fail_beside_a_thread,
    "exit": lambda: sys.exit(3),
    "leave": lambda: sys.exit(0),
    "kill": lambda: os.kill(os.getpid(), signal.SIGKILL),
    "segv": lambda: ctypes.string_at(0),
    "block": read_from_dead_mount,
    "group_timeout": read_from_dead_mount,
    "gil": hold_the_gil,
    "pause": lambda: time.sleep(3),
    "checkpoint": wait_for_the_test,
}


def train() -> None:
    if FAULT == "init" and IS_FAULTY:
        read_from_dead_mount()
    dist.init_process_group("gloo", timeout=datetime.timedelta(seconds=6 if FAULT == "group_timeout" else 100))
    if FAULT == "new_group":
        if IS_FAULTY:
            read_from_dead_mount()
        dist.new_group()
    for step, batch in enumerate(torch.utils.data.DataLoader(Samples(), num_workers=int("loader" in FAULT))):
        if step == LATE + 3 and IS_FAULTY:
            print("at the fault", flush=True)
            FAULTS.get(FAULT, lambda: None)()
        elif step == 3 and FAULT == "asynchronous":
            time.sleep(100)
        dist.all_reduce(batch)
        time.sleep(0.01)
    dist.destroy_process_group()


def train_and_handle_errors() -> None:
    try:
        train()
    except Exception as error:
        dist.destroy_process_group()
        if FAULT == "wrapped":
            raise RuntimeError("training failed") from error
        # Its victim exits first.
        if IS_FAULTY:
            time.sleep(100)
        sys.exit(1)


if __name__ == "__main__":
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    train_and_handle_errors() if FAULT in ("caught", "wrapped") else train()
    # It is freed after Python's exit handlers have run.
    sys.slow_to_free = SlowToFree() if FAULT == "shutdown" else None
