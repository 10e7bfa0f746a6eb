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
_ASYNC_COPY = re.compile(r"\bcp\.async\.")
# A jump, or any label but those of the debugging information.
_CONTROL_FLOW = re.compile(r"\b(bra|brx|ret|exit|call|trap)\b|^\s*(?!\$L__(tmp|func_))[\w$]+:", re.M)
# Each site takes two registers. With more, the waits of one kind share a site.
_MOST_SITES = 16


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


def _place_of_open(statements: list[Statement]) -> int:
    """Opening a channel waits for memory twice. After a pipeline's first copies, it overlaps the wait for those."""
    place = depth = 0
    has_copied = False
    for index, statement in enumerate(statements):
        code = statement.code
        if _CONTROL_FLOW.search(code) or _kind_of(statement) not in (None, "barrier"):
            break
        depth += code.count("{") - code.count("}")
        has_copied = has_copied or bool(_ASYNC_COPY.search(code))
        if has_copied and depth == 0:
            place, has_copied = index + 1, False
    return place


def add_waits(kernel: Kernel, default_warps: int) -> tuple[str, set[Site]] | None:
    """Returns nothing if the kernel has no wait."""
    sites = _sites_of(kernel.statements)
    if not sites:
        return None
    open_at = _place_of_open(kernel.statements)
    numbers = {site: number for number, site in enumerate(dict.fromkeys(sites.values()))}
    for index, site in sites.items():
        ticks, count = f"%wt_ticks{numbers[site]}", f"%wt_count{numbers[site]}"
        statement = kernel.statements[index]
        statement.text = (
            f"mov.u32 %wt_now, %globaltimer_lo; sub.u32 {ticks}, {ticks}, %wt_now;\n{statement.text}\n"
            f"mov.u32 %wt_now, %globaltimer_lo; add.u32 {ticks}, {ticks}, %wt_now; add.u32 {count}, {count}, 1;"
        )
    start = [f".reg .b32 %wt_now, %wt_ticks<{len(numbers)}>, %wt_count<{len(numbers)}>;"]
    finish = []
    for site, number in numbers.items():
        start.append(f"mov.u32 %wt_ticks{number}, 0; mov.u32 %wt_count{number}, 0;")
        finish.append(fragment("total", site=site.id, count=f"%wt_count{number}", ticks=f"%wt_ticks{number}"))
    used = set(numbers)
    return kernel.with_channel(default_warps, used, Sums("\n".join(start), "\n".join(finish), open_at)), used
