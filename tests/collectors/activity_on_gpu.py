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


def watched_pause(folder):
    code = "torch.cuda._sleep(15 * 10**9); x.add_(1); print('pauses'); torch.cuda.synchronize()"
    job = start(folder, python(TENSOR + code))
    assert job.stdout.readline() == "pauses\n"
    subprocess.run([PROGRAMS / "warptape", "watch", "--once", folder], check=False, timeout=20, capture_output=True)
    assert job.poll() is None and list(Path(folder).glob("*.dump1.wtape")), "there was no dump during the kernel"
    job.communicate(timeout=60)
    rows, problems = stats(folder)
    spins = next(row for name, row in rows.items() if "spin_kernel" in name)
    assert spins["count"] == 2 and spins["total_ns"] > 5e9 and not problems, (spins, problems)
    return f"{spins['total_ns'] / 1e9:.2f} s"


# The job profiles twice. Each profile has 300 eager kernels, 100 from a graph, and one that spins for some 10 ms.
PROFILE = """
import json, os
def work(name):
    with scope(name):
        for _ in range(300): x.add_(1)
        for _ in range(10): graph.replay()
        torch.cuda.synchronize()
        torch.cuda._sleep(2 * 10**7)
    torch.cuda.synchronize()
def prepare():
    global x, graph
    x = torch.ones(1 << 16, device='cuda')
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for _ in range(10): x.add_(1)
def report(profile):
    events = [e for e in profile.events() if e.device_type == torch.autograd.DeviceType.CUDA]
    spin = [e.time_range for e in events if 'spin_kernel' in e.name][-1]
    launch = [e.time_range for e in profile.events() if e.name == 'cudaLaunchKernel'][-1]
    calls = sum(e.name.startswith('cu') and 'Launch' in e.name for e in profile.events())
    threads = len({e.device_resource_id for e in profile.events() if e.name in ('cudaLaunchKernel', 'aten::add_')})
    print('PROFILE', json.dumps({'counts': [len(events), calls, threads], 'spin_us': spin.elapsed_us(),
                                 'delay_us': spin.start - launch.start}))
"""
TWICE = """
prepare(); work('before')
for name in ('between', 'after'):
    with torch.profiler.profile() as profile: work('profiled')
    report(profile); work(name)
"""


def profiles_in(said):
    return [json.loads(line.removeprefix("PROFILE")) for line in said.splitlines() if line.startswith("PROFILE")]


def compare_profiles(folder, code, **more):
    """Requires the job's own profiles to be the same under `record` as without. Gives our paths and problems."""
    command = python(PROFILE + code)
    bare = subprocess.run(command, env=os.environ | more, text=True, capture_output=True, timeout=60)
    assert bare.returncode == 0, bare.stderr
    said = run(folder, [PROGRAMS / "warptape", "record", "-o", folder, "--", *command], **more)
    expected, found = profiles_in(bare.stdout), profiles_in(said)
    assert expected and [each["counts"] for each in found] == [each["counts"] for each in expected], (expected, said)
    # A clock that the handover had upset would move kernels away from their launches, or stretch them.
    assert all(-100 < each["delay_us"] < 50000 and 9000 < each["spin_us"] < 60000 for each in found), (expected, found)
    rows, problems = stats(folder, "--by", "path")
    return {name: row["count"] for name, row in rows.items()}, problems, (expected, found)


def profiler_comes_second(folder):
    counts, problems, profiles = compare_profiles(folder, TWICE)
    assert [counts.get(path) for path in ("before", "between", "after", "profiled")] == [401, 401, 401, None], counts
    assert problems == {"activity_gaps": 2}, problems
    spins = next(row for name, row in stats(folder)[0].items() if "spin_kernel" in name)
    assert spins["count"] == 3 and 27e6 < spins["total_ns"] < 1e8, spins
    return profiles, spins["total_ns"]


def profiler_comes_first(folder):
    code = "with torch.profiler.profile() as profile: prepare(); work('profiled')\nreport(profile); work('after')"
    counts, problems, profiles = compare_profiles(folder, code)
    assert counts.get("after") == 401 and problems == {"activity_gaps": 1}, (counts, problems)
    return profiles


def profiler_starts_behind_a_running_kernel(folder):
    code = """
prepare(); work('before')
plan = torch.profiler.schedule(wait=1, warmup=1, active=1, repeat=2)
with torch.profiler.profile(schedule=plan, on_trace_ready=report) as profile:
    for step in range(6):
        work('step')
        if step % 3 == 0: torch.cuda._sleep(10**9)
        profile.step()
work('after')
"""
    counts, problems, profiles = compare_profiles(folder, code)
    assert counts.get("after") == 401 and "activity_unfinished" not in problems, (counts, problems)
    return profiles, problems


def profiler_finalizes_cupti(folder):
    code = "prepare(); work('before')\nwith torch.profiler.profile() as profile: work('profiled')\n"
    counts, problems, profiles = compare_profiles(folder, code + "report(profile); work('after')", TEARDOWN_CUPTI="1")
    assert counts.get("before") == 401 and problems["activity_gaps"] >= 1, (counts, problems)
    return profiles, problems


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
    checks = [launches_graphs_and_copies, own_work_is_left_out, profiler_comes_second, profiler_comes_first]
    checks += [profiler_starts_behind_a_running_kernel, profiler_finalizes_cupti]
    passed = all(list(pool.map(attempt, checks)))
# A kernel that hangs would take its share of the GPU from the others.
sys.exit(0 if all([attempt(dump_in_a_hang), attempt(watched_pause), passed]) else 1)
