"""Reading: spans as columns."""

import json
import os
import subprocess
import sys
import warnings
from collections.abc import Iterable
from typing import Any

from warptape.layout import COMMAND


class InputError(ValueError):
    """The inputs cannot be used. The message names the file, the cause and the remedy."""


def spans(*inputs: str | os.PathLike[str], args: Iterable[str] = ()) -> dict[str, list[Any]]:
    """Every span of the inputs, as columns for pandas.DataFrame. Damage and losses are given as warnings.

    The columns are rank, track, category, name, start_ns, duration_ns and unfinished, and one for each of `args`.
    """
    flags = [f"--arg={name}" for name in ([args] if isinstance(args, str) else args)]
    paths = [os.path.abspath(each) for each in inputs]
    done = subprocess.run([COMMAND, "spans", *flags, *paths], capture_output=True, check=False)
    messages = done.stderr.decode(errors="replace").strip()
    if done.returncode != 0:
        raise InputError(messages or f"warptape spans ended with status {done.returncode}")
    for message in messages.splitlines():
        warnings.warn(message, stacklevel=2)
    columns: dict[str, list[Any]] = json.loads(done.stdout)["columns"]
    for name in ("track", "category", "name"):
        columns[name] = list(map(sys.intern, columns[name]))
    return columns
