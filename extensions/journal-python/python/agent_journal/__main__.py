"""The `journal` command."""

import signal
import sys

from . import _native


def main() -> int:
    # The command never returns to Python to run its handler, so Ctrl-C must end the process.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    return _native.run_command(["journal", *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
