"""warptape.triton. Kernels are compiled anywhere, and run where PyTorch finds a GPU."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import triton
from specialized_kernel import specialized
from triton.backends.compiler import GPUTarget
from triton.experimental.gluon._runtime import GluonASTSource
from triton_kernels import attention, calls_outlined, matmul, spin

import warptape
from warptape.layout import COMMAND
from warptape.triton import driver, loader, ptx
from warptape.triton.waits import add_waits

HERE = Path(__file__).parent


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / "cache"))


def compile_for(kernel, card=90, stages=3, kind="*bf16", source=triton.compiler.ASTSource, **constants):
    signature = {name: "constexpr" if name in constants else kind for name in kernel.arg_names}
    aligned = {(place,): [["tt.divisibility", 16]] for place in range(len(signature) - len(constants))}
    options = {"num_warps": 8, "num_stages": stages}
    return triton.compile(source(kernel, signature, constants, aligned), GPUTarget("cuda", card, 32), options)


def sites_of(compiled):
    assert getattr(compiled.metadata, "warptape_error", None) is None
    return {name: (file, line) for name, file, line, *_ in getattr(compiled.metadata, "warptape_sites", [])}


def line_of(text):
    lines = (HERE / "triton_kernels.py").read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if text in line)


@pytest.mark.parametrize("card", [80, 90, 100])
def test_a_scope_that_the_pipeliner_empties_says_so(card):
    if card == 100 and triton.__version__.startswith("3.6"):
        pytest.skip("Triton 3.6 cannot pipeline a loop that has a scope on this card")
    sites = sites_of(compile_for(matmul, card, N=4096, TRACED=True))
    assert sites.keys() == {"loop", "step (work moved out)", 'a $name */ with "code"'}
    assert sites["loop"] == (str(HERE / "triton_kernels.py"), line_of('scope("loop")'))


def test_a_scope_that_keeps_its_work_keeps_its_name_also_from_the_cache():
    for _ in range(2):
        compiled = compile_for(matmul, stages=1, N=4096, TRACED=True)
        assert "step" in sites_of(compiled) and b"warptape_probe" in compiled.asm["cubin"]
    assert sites_of(compile_for(attention, N=1024, TRACED=True)).keys() == {"softmax"}


def test_the_partitions_of_a_specialized_kernel_get_roles():
    sites = sites_of(compile_for(specialized, kind="*i32", source=GluonASTSource))
    assert sites.keys() == {"default partition", "worker partitions", "wait for flag", "produce"}


def test_other_kernels_are_left_as_they_are():
    assert b"warptape_probe" not in compile_for(matmul, N=4096, TRACED=False).asm["cubin"]
    refused = compile_for(calls_outlined, kind="*i32")
    assert "not inlined" in refused.metadata.warptape_error and b"warptape_probe" not in refused.asm["cubin"]


def test_a_loaded_kernel_gets_a_probe_of_each_session_and_a_refused_one_is_named(tmp_path, monkeypatch, capsys):
    probes = []
    monkeypatch.setattr(driver, "set_probe", lambda module, probe: probes.append((module, len(probe))))
    monkeypatch.setattr(driver, "_call", lambda *_: None)
    monkeypatch.setattr(loader, "_loaded", {})

    def load(module, compiled):
        triton.knobs.runtime.kernel_load_end_hook(module, 0, compiled.name, compiled.metadata_group, compiled.hash)

    load(1, compile_for(spin, kind="*i32"))
    assert probes == []
    with warptape.Session(tmp_path / "run") as session:
        load(2, compile_for(spin, kind="*i32"))
        load(3, compile_for(calls_outlined, kind="*i32"))
        size = len(session.standing_probe("any"))
        assert probes == [(1, size), (2, size)]
        # A newer session takes the kernels over, and gives them back.
        warptape.Session(tmp_path / "newer").close()
        assert probes == 3 * [(1, size), (2, size)]
    assert f"warptape_probe[{size}]" in ptx.fragments_ptx()
    assert "'calls_outlined' is not traced: it has an event in a function" in capsys.readouterr().err


def record_waits(folder, code, **variables):
    command = [COMMAND, "record", "--waits", "-o", folder, "--", sys.executable, "-c", code]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, env={**os.environ, **variables}, cwd=HERE).stdout


def test_waits_reach_a_program_that_does_not_import_warptape(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("print('the site has run')")
    code = "import sys, triton; print('warptape.triton' in sys.modules)"
    assert record_waits(tmp_path / "run", code, PYTHONPATH=str(tmp_path)).split(b"\n")[:2] == [
        b"the site has run",
        b"True",
    ]


def test_waits_are_named_by_their_lines_and_miss_the_cache_of_the_plain_kernel(tmp_path):
    compile_for(matmul, N=4096, TRACED=False)
    code = "from test_triton import *; print(json.dumps(sites_of(compile_for(matmul, N=4096, TRACED=False))))"
    line = line_of("return tl.dot")
    assert json.loads(record_waits(tmp_path / "run", code)).keys() >= {
        f"wait for copies at triton_kernels.py:{line}",
        f"wait for wgmma at triton_kernels.py:{line}",
    }


def test_a_wait_that_follows_another_at_once_shares_its_reading_of_the_clock():
    def readings(between):
        text = f".visible .entry k()\n{{\ncp.async.wait_all;\n{between}\nbar.sync 0;\nret;\n}}\n"
        return add_waits(ptx.Kernel(text), 4)[0].count("%wt_time, %globaltimer")

    assert [readings(each) for each in ("$L__tmp3:", "$L__BB0_1:", "add.s32 %r1, %r1, 1;")] == [3, 4, 4]


@pytest.fixture
def torch():
    module = pytest.importorskip("torch", reason="PyTorch is not installed")
    if not module.cuda.is_available():
        pytest.skip("this machine has no GPU")
    return module


def test_on_gpu_scopes_change_no_result_and_trials_are_left_out(torch, tmp_path):
    a, b = torch.randn(2, 1024, 1024, device="cuda", dtype=torch.bfloat16)
    plain, traced = torch.empty_like(a), torch.empty_like(a)
    tuned = triton.autotune([triton.Config({}, num_warps=8, num_stages=stages) for stages in (2, 3)], [])(matmul)
    matmul[8, 4](a, b, plain, 1024, False, num_warps=8)
    for run in ("first", "second"):
        with warptape.Session(tmp_path / run):
            tuned[8, 4](a, b, traced, 1024, True)
            torch.cuda.synchronize()
        assert torch.equal(plain, traced)
        names = warptape.spans(tmp_path / run)["name"]
        assert [names.count(name) for name in ("matmul", "loop", "step (work moved out)")] == [1, 256, 256 * 16]
    with warptape.Session(tmp_path / "attention"):
        for out, has_scopes in ((plain, False), (traced, True)):
            attention[8, 16](a, b, a, out, 1024, has_scopes, num_warps=8)
        assert torch.equal(plain, traced)


def test_on_gpu_a_hang_names_its_line_and_partitions_record(torch, tmp_path):
    flag = torch.zeros(1, dtype=torch.int32).pin_memory()
    with warptape.Session(tmp_path / "run") as session:
        spin[1,](flag)
        try:
            shown = subprocess.run([COMMAND, "dump", str(os.getpid())], capture_output=True, text=True).stdout
        finally:
            flag[0] = 1
        assert f"triton_kernels.py:{line_of('waiting=True')}" in shown
        specialized[1,](torch.zeros(1, dtype=torch.int32, device="cuda"))
        torch.cuda.synchronize()
        session.flush()
        assert warptape.spans(session.capture_path)["name"].count("produce") == 1


def test_on_gpu_waits_reach_the_report(torch, tmp_path):
    code = (
        "import torch; x = torch.randn(512, 65536, device='cuda');"
        "torch.compile(lambda x: x.softmax(1))(x); torch.cuda.synchronize()"
    )
    record_waits(tmp_path / "run", code)
    report = json.loads(subprocess.check_output([COMMAND, "report", "--json", tmp_path / "run"]))
    assert 0 < report["kernels"][0]["roles"][0]["waiting_share"] < 1


def test_on_gpu_the_waits_of_skipped_launches_count_too(torch, tmp_path):
    code = (
        "import torch; from triton_kernels import matmul; a = torch.randn(1024, 1024, device='cuda').bfloat16();"
        "c = torch.empty_like(a); [matmul[8, 4](a, a, c, 1024, False, num_warps=8) for _ in range(LAUNCHES)];"
        "torch.cuda.synchronize()"
    )

    def counts(launches):
        folder = tmp_path / str(launches)
        record_waits(folder, code.replace("LAUNCHES", str(launches)), WARPTAPE_MEMORY_MIB="16")
        stats = json.loads(subprocess.check_output([COMMAND, "stats", "--json", folder]))
        assert stats["problems"].keys() <= {"launches_summed"}
        return {row["name"]: row["count"] / launches for row in stats["rows"] if "triton_kernels.py" in row["name"]}

    assert counts(3000) == counts(1) != {}
