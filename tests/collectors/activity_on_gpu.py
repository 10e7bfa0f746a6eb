"""Checks libwarptape-cupti.so with real CUPTI and PyTorch. Usage: activity_on_gpu.py BIN_FOLDER [CHECK...]"""

import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

PROGRAMS = Path(sys.argv[1]).resolve()
START = "import torch, sys\nfrom torch.cuda.nvtx import range as scope\n"
TENSOR = "x = torch.ones(1 << 16, device='cuda'); x.add_(1); torch.cuda._sleep(1); torch.cuda.synchronize()\n"


def start(folder, command, **more):
    library = str(PROGRAMS / "libwarptape-cupti.so")
    variables = {"CUDA_INJECTION64_PATH": library, "NVTX_INJECTION64_PATH": library, "WARPTAPE_DIR": folder}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(command, env=os.environ | variables | more, text=True, **pipes)


def python(code):
    return [sys.executable, "-uc", START + code]


def run(folder, command, **more):
    job = start(folder, command, **more)
    output, errors = job.communicate(timeout=60)
    assert job.returncode == 0, errors
    return output + errors


def stats(folder, *flags):
    whole = json.loads(subprocess.check_output([PROGRAMS / "warptape", "stats", "--json", folder, *flags]))
    return {row["name"]: row for row in whole["rows"]}, whole["problems"]


def launches_graphs_and_copies(folder):
    code = """
graph = torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    for _ in range(50): x.add_(1)
with scope("step"):
    with scope("burst"):
        for _ in range(100000): x.add_(1)
    with scope("replay"):
        for _ in range(20): graph.replay()
    with scope("copy"): x.cpu()
loss = torch.ones(8, device='cuda', requires_grad=True).exp()
with scope("backward"): loss.backward(loss.detach())
"""
    run(folder, python(TENSOR + code))
    rows, problems = stats(folder, "--by", "path")
    counts = [rows[path]["count"] for path in ("step / burst", "step / replay", "step / copy", "step")]
    assert counts == [100000, 1000, 1, 101001] and not problems, (counts, problems)
    assert rows["backward"]["count"] >= 1, list(rows)
    return f"{counts}, {sum(file.stat().st_size for file in Path(folder).glob('*.wtape'))} bytes"


def dump_in_a_hang(folder):
    code = "torch.cuda._sleep(20 * 10**9); x.add_(1); print('hangs'); torch.cuda.synchronize()"
    job = start(folder, python(TENSOR + code))
    try:
        assert job.stdout.readline() == "hangs\n"
        before = time.monotonic()
        subprocess.run([PROGRAMS / "warptape", "dump", folder], check=True, timeout=20, capture_output=True)
        seconds = time.monotonic() - before
    finally:
        job.kill()
    rows, problems = stats(folder)
    unfinished = [name for name, row in rows.items() if row["unfinished"]]
    assert len(unfinished) == 1 and "spin_kernel" in unfinished[0], (unfinished, problems, job.stderr.read())
    assert problems["activity_unfinished"] == 2 and seconds < 2, (problems, seconds)
    return f"{seconds:.2f} s"


PROFILE = """
with torch.profiler.profile() as profile:
    x = torch.ones(8, device='cuda'); x.add_(1); torch.cuda.synchronize()
print('profiled kernels:', sum('elementwise' in event.name for event in profile.events()))
with scope("after"): x.add_(1)
torch.cuda.synchronize()
"""


def profiler_comes_second(folder):
    said = run(folder, python(TENSOR + PROFILE))
    assert stats(folder, "--by", "path")[0]["after"]["count"] == 1, said
    assert "CUDA profiler activities will be missing" in said, said
    return said


def profiler_comes_first(folder):
    said = run(folder, python(PROFILE))
    assert ("are left out" in said) != ("CUDA profiler activities will be missing" in said), said
    return said


def own_work_is_left_out(folder):
    run(folder, [PROGRAMS / "warptape-minimal"])
    rows, problems = stats(folder, "--by", "channel")
    assert any("::scale(" in name for name in rows) and not problems, (list(rows), problems)
    assert not any(word in name for name in rows for word in ("warptape::runtime", "copy")), list(rows)
    return {name: row["count"] for name, row in rows.items()}


def attempt(check):
    if sys.argv[2:] and check.__name__ not in sys.argv[2:]:
        return True
    with tempfile.TemporaryDirectory() as folder:
        try:
            print(f"ok {check.__name__}: {check(folder)}", flush=True)
        except Exception as error:
            print(f"FAILED {check.__name__}: {error!r}", flush=True)
            return False
    return True


with ThreadPoolExecutor() as pool:
    checks = [launches_graphs_and_copies, profiler_comes_second, profiler_comes_first, own_work_is_left_out]
    passed = all(list(pool.map(attempt, checks)))
# A kernel that hangs would take its share of the GPU from the others.
sys.exit(0 if attempt(dump_in_a_hang) and passed else 1)
