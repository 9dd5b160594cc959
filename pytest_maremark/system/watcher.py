"""A program that kills a process once its own input closes: `python watcher.py PID`.

Whoever starts it holds the other end of that pipe, which the system closes however that process ends.
"""

import contextlib
import os
import signal
import sys


def main(pid: int) -> None:
    sys.stdin.buffer.read()
    for kill in (os.killpg, os.kill):
        with contextlib.suppress(OSError):  # The process may lead no group, or be gone.
            kill(pid, signal.SIGKILL)


if __name__ == "__main__":
    main(int(sys.argv[1]))
