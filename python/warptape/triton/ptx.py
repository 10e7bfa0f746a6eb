"""Takes a kernel's PTX apart, and puts it together again with a channel that is open from its start to its end."""

import functools
import re
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from warptape.triton.site import Site

_STATE = ".reg .b32 %wt_ring_low, %wt_ring_high, %wt_mask, %wt_cursor, %wt_continuations, %wt_totals_key;"
_STATEMENT = re.compile(r"^[^\n]*// begin inline asm.*?// end inline asm|^[^\n]+", re.M | re.S)
_RETURN = re.compile(r"\bret(\.uni)?;")
# An inlined function's place ends with that of its call.
_PLACE = re.compile(r"(?:^\s*\.loc|inlined_at)\s+(\d+)\s+(\d+)")


class CannotInstrument(Exception):
    """The message says why."""


@functools.cache
def fragments_ptx() -> str:
    """Empty if the package was built with no CUDA toolkit."""
    path = Path(__file__).with_name("fragments.ptx")
    return path.read_text() if path.exists() else ""


@functools.cache
def _fragment_body(name: str) -> str:
    if not fragments_ptx():
        raise CannotInstrument("Warptape was built with no CUDA toolkit")
    body = "\n".join(statement.text for statement in Kernel(fragments_ptx(), f"warptape_{name}").statements)
    # Its registers and labels must hide none of the kernel's, which may be its operands.
    body = re.sub(r"%(p|rs|r|rd)(?=[<\d])", r"%wtf_\1", body).replace("$L__", "$WT_L__")
    return "{\n" + _RETURN.sub("bra $WT_done;", body) + "\n$WT_done:\n}"


def fragment(name: str, **operands: object) -> str:
    """A kernel of triton_fragments.cu as a block of PTX."""
    return re.sub(r"(?<!\$)\bWT_([A-Z_]+)", lambda word: str(operands[word[1].lower()]), _fragment_body(name))


@dataclass
class Statement:
    """A line, or a whole block of inline assembly."""

    text: str
    places: list[tuple[str, int]]  #: Files and lines of the source, from the innermost.

    @property
    def code(self) -> str:
        return re.sub(r"//.*", "", self.text)


class Sums(NamedTuple):
    """The code of a channel in totals mode."""

    start: str  #: It runs after the open.
    finish: str  #: It runs before the close.


class Kernel:
    def __init__(self, ptx: str, name: str = r"[\w$]+") -> None:
        found = re.search(rf"^\.visible \.entry {name}\(.*?^\{{\n", ptx, re.M | re.S)
        if found is None:
            raise CannotInstrument("its PTX has no kernel in the expected form")
        self._before, self._signature = ptx[: found.start()], found[0]
        self.statements: list[Statement] = []
        files = dict(re.findall(r'^\s*\.file\s+(\d+)\s+"([^"]*)"', ptx, re.M))
        places: list[tuple[str, int]] = []
        depth = 0
        for part in _STATEMENT.finditer(ptx, found.end()):
            if re.match(r"\s*\.loc\s", part[0]):
                places = [(files.get(file, ""), int(line)) for file, line in _PLACE.findall(part[0])]
            statement = Statement(part[0], places)
            depth += statement.code.count("{") - statement.code.count("}")
            if depth < 0:
                self._after = ptx[part.start() :]
                return
            self.statements.append(statement)
        raise CannotInstrument("its PTX has no end")

    @property
    def warps(self) -> int:
        threads = re.search(r"\.(?:req|max)ntid (\d+)", self._signature)
        return int(threads[1]) // 32 if threads else 0

    def with_channel(self, default_warps: int, sites: set[Site], sums: Sums | None = None) -> str:
        """With `sums`, the channel is in totals mode. The channel's roles are added to `sites`."""
        roles = [Site("default partition"), Site("worker partitions")] if self.warps > default_warps else []
        sites.update(roles)
        role, worker_role = [each.id for each in roles] or [0, 0]
        start, finish = sums or Sums("", "")
        opening = fragment(
            "open_totals" if sums else "open", first_worker=default_warps, role=role, worker_role=worker_role
        )
        body = [_RETURN.sub("bra $WT_exit;", statement.text) for statement in self.statements]
        probe = re.findall(r"^.*\.const .*warptape_probe\[.*", fragments_ptx(), re.M)[0].removeprefix(".visible ")
        parts = [_STATE, opening, start, *body, "$WT_exit:", finish, fragment("close"), "ret;", self._after]
        return f"{self._before}.visible {probe}\n{self._signature}" + "\n".join(parts)
