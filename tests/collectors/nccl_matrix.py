"""Runs real NCCL with and without `warptape record`, on two ranks that share one GPU.

    nccl_matrix.py BIN LIBNCCL [kinds] [hang] [cost] [threads]

The ranks are processes that talk over loopback sockets. For `threads`, which needs NCCL 2.30, they are threads of one
process that talk through the GPU's memory, as ranks on one node do.
It needs only Python and CUDA's runtime library. The exit status is 1 if a check fails.
"""

import collections
import ctypes
import json
import os
import statistics
import subprocess
import sys
import tempfile
import threading
import time
import zlib

FLOAT, SUM, RANKS, COUNT = 7, 0, 2, 4096
MODES = {"plain": None, "record": [], "flight": ["--flight"]}


class UniqueId(ctypes.Structure):
    _fields_ = [("bytes", ctypes.c_ubyte * 128)]


class Rank:
    def __init__(self, library, rank, pipe):
        self.rank = rank
        read_end, write_end = pipe
        self.cuda, self.nccl = ctypes.CDLL("libcudart.so"), ctypes.CDLL(library)
        self.stream, self.comm = self.made("cudaStreamCreateWithFlags", 1), ctypes.c_void_p()
        self.data = self.made("cudaMalloc", ctypes.c_size_t(1 << 23))
        values = (ctypes.c_float * (8 * COUNT))(*(index % 7 + self.rank for index in range(8 * COUNT)))
        self.run("cudaMemcpy", self.data, values, ctypes.c_size_t(ctypes.sizeof(values)), 1)
        name = UniqueId()
        if self.rank == 0:
            self.run("ncclGetUniqueId", ctypes.byref(name))
            os.write(write_end, bytes(name))
        else:
            name = UniqueId.from_buffer_copy(os.read(read_end, 128))
        self.run("ncclCommInitRank", ctypes.byref(self.comm), RANKS, name, self.rank)

    def run(self, function, *arguments):
        status = getattr(self.nccl if function.startswith("nccl") else self.cuda, function)(*arguments)
        assert status == 0, f"{function} gave {status}"

    def made(self, function, *arguments):
        result = ctypes.c_void_p()
        self.run(function, ctypes.byref(result), *arguments)
        return result

    def call(self, function, parts, *arguments, count=COUNT):
        buffers = [ctypes.c_void_p(self.data.value + 4 * COUNT * part) for part in parts]
        self.run(f"nccl{function}", *buffers, ctypes.c_size_t(count), FLOAT, *arguments, self.comm, self.stream)

    def all_reduce(self, count=COUNT):
        self.call("AllReduce", (0, 0), SUM, count=count)

    def graph_of(self, calls):
        self.run("cudaStreamBeginCapture", self.stream, 2)
        calls()
        graph = ctypes.c_void_p()
        self.run("cudaStreamEndCapture", self.stream, ctypes.byref(graph))
        return graph

    def wait(self):
        self.run("cudaStreamSynchronize", self.stream)

    def end(self, report):
        self.wait()
        self.run("ncclCommDestroy", self.comm)
        os.write(1, (json.dumps([self.rank, report]) + "\n").encode())


# For each rank.
CALLS_OF_KINDS = {
    "AllReduce": 10,
    "Broadcast": 3,
    "Reduce": 1,
    "AllGather": 1,
    "ReduceScatter": 1,
    "Send": 3,
    "Recv": 3,
}


def every_kind(job):
    job.all_reduce()
    job.call("Broadcast", (1, 1), 1)
    job.call("Reduce", (1, 1), SUM, 0)
    job.call("AllGather", (1, 2))
    job.call("ReduceScatter", (2, 4), SUM)
    job.run("ncclGroupStart")
    for root in range(RANKS):
        job.call("Broadcast", (4 + root, 4 + root), root)
    job.run("ncclGroupEnd")
    job.all_reduce()
    for peers in ([1 - job.rank], range(RANKS)):
        job.run("ncclGroupStart")
        for peer in peers:
            job.call("Send", (4 + peer,), peer)
            job.call("Recv", (6 + peer,), peer)
        job.run("ncclGroupEnd")
    graph = job.graph_of(job.all_reduce)
    instance = job.made("cudaGraphInstantiate", graph, ctypes.c_ulonglong(0))
    job.all_reduce()
    for has_call_behind in (True, False):
        for _ in range(3):
            job.run("cudaGraphLaunch", instance, job.stream)
        if has_call_behind:
            job.all_reduce()
        job.wait()
    job.run("cudaGraphExecDestroy", instance)
    job.run("cudaGraphDestroy", graph)
    values = ctypes.create_string_buffer(4 * 8 * COUNT)
    job.run("cudaMemcpy", values, job.data, ctypes.c_size_t(len(values)), 2)
    job.end(zlib.crc32(values.raw))


def hang(job):
    for _ in range(3):
        job.all_reduce()
    job.wait()
    if job.rank == 0:
        job.all_reduce()
    time.sleep(3)
    os._exit(0)


def cost(job):
    """The host's time for a call, and the nodes of a graph of ten."""
    times = []
    for _ in range(60):
        for _ in range(10):
            start = time.perf_counter_ns()
            job.all_reduce(32768)
            times.append(time.perf_counter_ns() - start)
        job.wait()
    graph, nodes = job.graph_of(lambda: [job.all_reduce(32768) for _ in range(10)]), ctypes.c_size_t()
    job.run("cudaGraphGetNodes", graph, None, ctypes.byref(nodes))
    job.run("cudaGraphDestroy", graph)
    job.end({"host_ns": [round(each) for each in statistics.quantiles(times[20:])], "nodes": nodes.value})


def speed(job):
    """Microseconds for an all-reduce of 128 KiB and of 4 MiB, queued and in a graph, and the nodes of that graph."""
    report = {}
    for count in (1 << 15, 1 << 20):

        def twenty(count=count):
            for _ in range(20):
                job.all_reduce(count)

        twenty()
        job.wait()
        graph, nodes = job.graph_of(twenty), ctypes.c_size_t()
        job.run("cudaGraphGetNodes", graph, None, ctypes.byref(nodes))
        instance = job.made("cudaGraphInstantiate", graph, ctypes.c_ulonglong(0))
        for form, launch in (
            ("queued", twenty),
            ("graph", lambda made=instance: job.run("cudaGraphLaunch", made, job.stream)),
        ):
            times = []
            for _ in range(25):
                start = time.perf_counter_ns()
                for _ in range(5):
                    launch()
                job.wait()
                times.append((time.perf_counter_ns() - start) / 100_000)
            report[f"{count >> 8} KiB {form}"] = [round(each, 2) for each in statistics.quantiles(times)]
        job.run("cudaGraphExecDestroy", instance)
        job.run("cudaGraphDestroy", graph)
    job.end(report | {"nodes": nodes.value} if job.rank == 0 else None)


def windows(job):
    """Collectives on symmetric memory. NCCL_CTA_POLICY gives the all-gather to the copy engines."""
    size, window = ctypes.c_size_t(1 << 21), ctypes.c_void_p()
    job.data = job.made("ncclMemAlloc", size)
    job.run("ncclCommWindowRegister", job.comm, job.data, size, ctypes.byref(window), 1)
    job.all_reduce()
    job.call("AllGather", (1, 2))
    job.wait()
    job.run("ncclCommWindowDeregister", job.comm, window)
    job.end(0)


def run_ranks(job, library, as_threads):
    os.environ.update(NCCL_SOCKET_IFNAME="lo", NCCL_IB_DISABLE="1", NCCL_RAS_ENABLE="0")
    pipe = os.pipe()
    if as_threads:
        os.environ.update(NCCL_MULTI_RANK_GPU_ENABLE="1", NCCL_NVLS_ENABLE="0", NCCL_MAX_NCHANNELS="16")
        os.environ.update(CUDA_MODULE_LOADING="EAGER", NCCL_CTA_POLICY="2" if job is windows else "0")
        other = threading.Thread(target=lambda: job(Rank(library, 1, pipe)))
        other.start()
        job(Rank(library, 0, pipe))
        other.join()
        return
    rank = int(os.fork() == 0)
    # NCCL lets processes share a GPU only if they seem to be on different hosts.
    os.environ.update(RANK=str(rank), NCCL_HOSTID=f"host{rank}", NCCL_MAX_NCHANNELS="2")
    job(Rank(library, rank, pipe))
    assert rank != 0 or os.wait()[1] == 0


class Matrix:
    def __init__(self, programs, library):
        self.warptape, self.library, self.has_failed = os.path.join(programs, "warptape"), library, False

    def run(self, job, mode, *flags, ranks="processes"):
        folder = tempfile.mkdtemp(prefix=f"nccl-{job}-{mode}-")
        record = [] if MODES[mode] is None else [self.warptape, "record", *MODES[mode], *flags, "-o", folder, "--"]
        command = ["timeout", "-s", "KILL", "60", *record, sys.executable, __file__, "--job", job, self.library, ranks]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode != 0:
            self.check(f"{job} {mode} ends", done.stderr[-600:], "")
        return folder, sorted(json.loads(line) for line in done.stdout.splitlines() if line.startswith("["))

    def ask(self, *words):
        return json.loads(subprocess.run([self.warptape, *words, "--json"], capture_output=True, check=False).stdout)

    def check(self, what, found, wanted):
        self.has_failed |= found != wanted
        print(what, "ok" if found == wanted else f"FAILED: {found}, and not {wanted}", flush=True)

    def kinds(self):
        plain = self.run("every_kind", "plain")[1]
        for mode in ("record", "flight"):
            self.check(f"results with {mode}", (result := self.run("every_kind", mode))[1], plain)
            if mode == "flight":
                continue
            stats = self.ask("stats", result[0])
            rows = [row for row in stats["rows"] if row["category"] == "collective"]
            calls = collections.Counter({row["name"]: row["count"] / RANKS for row in rows})
            self.check("each call once", dict(calls), CALLS_OF_KINDS)
            self.check("none unfinished", sum(row["unfinished"] for row in rows), 0)
            print("problems:", stats["problems"])

    def hang(self):
        for mode in ("record", "flight"):
            diagnosis = self.ask("diagnose", self.run("hang", mode, "--timeout", "1s")[0])
            self.check(f"hang with {mode}", [diagnosis["verdict"], diagnosis["culprits"]], ["hang", [1]])

    def cost(self):
        for mode in ("plain", "flight", "plain", "flight"):
            print("cost", mode, self.run("cost", mode)[1], flush=True)

    def threads(self):
        for mode in ("plain", "flight") * 3:
            print("speed", mode, self.run("speed", mode, ranks="threads")[1][:1], flush=True)
        diagnosis = self.ask("diagnose", self.run("hang", "flight", "--timeout", "1s", ranks="threads")[0])
        self.check("hang of a thread", [diagnosis["verdict"], diagnosis["culprits"]], ["hang", [1]])
        rows = self.ask("stats", self.run("windows", "record", ranks="threads")[0])["rows"]
        self.check("calls on windows", sum(row["count"] for row in rows if row["category"] == "collective"), 2 * RANKS)
        print("kernels:", sorted({row["name"][:40] for row in rows if row["category"] != "host"}))


if __name__ == "__main__":
    if sys.argv[1] == "--job":
        run_ranks(globals()[sys.argv[2]], sys.argv[3], sys.argv[4] == "threads")
    else:
        matrix = Matrix(*sys.argv[1:3])
        for part in sys.argv[3:] or ["kinds", "hang", "cost"]:
            getattr(matrix, part)()
        sys.exit(matrix.has_failed)
