"""Starts the sm86train program that the package carries."""

import os
import signal
import sys

from ._library import PROGRAM


def main() -> None:
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, which exec would keep
        signal.signal(number, signal.SIG_DFL)
    os.execv(PROGRAM, [PROGRAM.name, *sys.argv[1:]])


if __name__ == "__main__":
    main()
