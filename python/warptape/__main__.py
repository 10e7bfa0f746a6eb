"""The `warptape` command."""

import os
import signal
import sys

from warptape.layout import COMMAND


def main() -> None:
    # Python ignores these, and a recorded job would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(COMMAND, ["warptape", *sys.argv[1:]])


if __name__ == "__main__":
    main()
