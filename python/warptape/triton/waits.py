"""Makes a kernel add up the time that each warp spends at each barrier and asynchronous wait."""

import os
import re

from warptape.triton.ptx import Kernel, Statement, Sums, fragment
from warptape.triton.site import Site

_WAITS = {
    "barrier": r"\b(bar|barrier)(\.cta)?\.(sync|red)",
    "cluster barrier": r"\bbarrier\.cluster\.wait",
    "wait for mbarrier": r"\bmbarrier\.(try|test)_wait",
    "wait for copies": r"\bcp\.async(\.bulk)?\.wait_(group|all)",
    "wait for wgmma": r"\bwgmma\.wait_group",
    "wait for tensor memory": r"\btcgen05\.wait",
    "wait for earlier grid": r"\bgriddepcontrol\.wait",
}
# Each site takes two registers. With more, the waits of one kind share a site.
_MOST_SITES = 16
# For %globaltimer_lo, ptxas may choose a slower instruction, which reads into a uniform register.
_READ_CLOCK = "mov.u64 %wt_time, %globaltimer; cvt.u32.u64 %wt_now, %wt_time;"
_NO_INSTRUCTION = re.compile(r"\s*(\.loc\s.*|\$L__tmp\d+:)?\s*")


def _kind_of(statement: Statement) -> str | None:
    code = statement.code
    return next((kind for kind, pattern in _WAITS.items() if re.search(pattern, code)), None)


def _sites_of(statements: list[Statement]) -> dict[int, Site]:
    """By the statement's index. A wait in a function of Triton's own library has the kernel's last line before it."""
    sites = {}
    own_file, line = "", 0
    for index, statement in enumerate(statements):
        own_file = own_file or (statement.places[-1][0] if statement.places else "")
        line = next((number for file, number in statement.places if file == own_file and number != 0), line)
        if kind := _kind_of(statement):
            name = f"{kind} at {os.path.basename(own_file)}:{line}" if line else kind
            sites[index] = Site(name, own_file, line, is_wait=True)
    if len(set(sites.values())) > _MOST_SITES:
        return {index: Site(_kind_of(statements[index]) or "", own_file, is_wait=True) for index in sites}
    return sites


def _follows_wait(statements: list[Statement], index: int, sites: dict[int, Site]) -> bool:
    """Whether nothing but debugging information lies between this statement and an earlier wait."""
    index -= 1
    while index >= 0 and _NO_INSTRUCTION.fullmatch(statements[index].code):
        index -= 1
    return index in sites


def add_waits(kernel: Kernel, default_warps: int) -> tuple[str, set[Site]] | None:
    """Returns nothing if the kernel has no wait."""
    sites = _sites_of(kernel.statements)
    if not sites:
        return None
    numbers = {site: number for number, site in enumerate(dict.fromkeys(sites.values()))}
    for index, site in sites.items():
        ticks, count = f"%wt_ticks{numbers[site]}", f"%wt_count{numbers[site]}"
        statement = kernel.statements[index]
        before = "" if _follows_wait(kernel.statements, index, sites) else _READ_CLOCK
        statement.text = (
            f"{before} sub.u32 {ticks}, {ticks}, %wt_now;\n{statement.text}\n"
            f"{_READ_CLOCK} add.u32 {ticks}, {ticks}, %wt_now; add.u32 {count}, {count}, 1;"
        )
    start = [
        ".reg .b64 %wt_time; .reg .pred %wt_is_kept;",
        f".reg .b32 %wt_now, %wt_ticks<{len(numbers)}>, %wt_count<{len(numbers)}>;",
    ]
    finish = []
    if_skipped = ["setp.eq.u32 %wt_is_kept, %wt_totals_key, 0; @%wt_is_kept bra $WT_kept;"]
    for site, number in numbers.items():
        start.append(f"mov.u32 %wt_ticks{number}, 0; mov.u32 %wt_count{number}, 0;")
        operands = {"site": site.id, "count": f"%wt_count{number}", "ticks": f"%wt_ticks{number}"}
        finish.append(fragment("total", **operands))
        if_skipped.append(fragment("running_total", **operands))
    finish += [*if_skipped, fragment("check_for_wrap"), "$WT_kept:"]
    used = set(numbers)
    return kernel.with_channel(default_warps, used, Sums("\n".join(start), "\n".join(finish))), used
