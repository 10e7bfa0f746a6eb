"""Checks GPU core dumps with the real driver: on_gpu.py BIN_FOLDER. It needs nvcc and a GPU that nothing else uses."""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

WARPTAPE = Path(sys.argv[1]).resolve() / "warptape"
SOURCE = Path(__file__).resolve().with_name("faults.cu")


def run(*words):
    # `timeout` ends the whole process group, so that no kernel is left spinning.
    return subprocess.run(["timeout", "-k", "2", "30", *words], capture_output=True, text=True, check=False)


def rarest_warp(folder):
    group = json.loads(run(WARPTAPE, "diagnose", "--json", folder).stdout)["warp_groups"][0]
    line = group["places"][0]["frames"][0]["line"]
    return group["warps"][0]["block"][0], group["warps"][0]["warp"], SOURCE.read_text().splitlines()[line - 1].strip()


def a_spin_gives_its_core(program, folder):
    command = [WARPTAPE, "record", "--cores", "-o", folder, "--", program, "spin", "132"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as job:
        try:
            job.stdout.readline()
            time.sleep(0.5)
            dump = run(WARPTAPE, "dump", "--core", "--timeout", "2s", folder)
        finally:
            job.terminate()
    assert dump.returncode == 0, dump.stdout
    assert (found := rarest_warp(folder)) == (131, 1, "while (*flag == 0) {"), found


def a_fault_ends_as_it_does_untraced(program, folder, fault):
    plain = run(program, fault, "2")
    assert plain.returncode == 3, plain
    for flags in ([], ["--flight"]):
        traced = run(WARPTAPE, "record", *flags, "-o", folder, "--", program, fault, "2")
        assert (traced.returncode, traced.stdout) == (plain.returncode, plain.stdout), traced


def a_fault_gives_its_core(program, folder, fault):
    run(WARPTAPE, "record", "--cores", "-o", folder, "--", program, fault, "2")
    assert (found := rarest_warp(folder))[:2] == (1, 1) and f"'{fault[0]}'" in found[2], found


def main(scratch):
    program = scratch / "faults"
    subprocess.run(["nvcc", "-arch=native", "-lineinfo", SOURCE, "-o", program], check=True)
    checks = [(a_spin_gives_its_core,)]
    for fault in ("illegal", "trap", "assert"):
        checks += [(a_fault_ends_as_it_does_untraced, fault), (a_fault_gives_its_core, fault)]
    failures = 0
    for number, (check, *arguments) in enumerate(checks):
        try:
            check(program, scratch / str(number), *arguments)
            print("ok", check.__name__, *arguments, flush=True)
        except Exception as error:
            failures += 1
            print("FAILED", check.__name__, *arguments, repr(error), flush=True)
    return failures != 0


with tempfile.TemporaryDirectory() as temporary:
    sys.exit(main(Path(temporary)))
