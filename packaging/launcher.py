"""The wheel's tutti command."""

import os
import signal
import sys


def main() -> None:
    # Python ignores these, and the programs that tutti runs would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(os.path.join(os.path.dirname(__file__), "bin", "tutti"), ["tutti", *sys.argv[1:]])
