"""What the benchmarks' command lines share."""

import argparse
import os
import signal
import sys
from pathlib import Path


def exit_on_signals() -> None:
    """Leave by an exception, so that the servers are ended and the folder is removed."""
    for ending in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, lambda number, _frame: sys.exit(128 + number))


def positive(text: str) -> int:
    """Parse a whole number above 0."""
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def executable(text: str) -> Path:
    """Parse the path of a program."""
    path = Path(text).resolve()
    if not (path.is_file() and os.access(path, os.X_OK)):
        raise argparse.ArgumentTypeError(f"{text} is not an executable file")
    return path
