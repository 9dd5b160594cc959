"""The command. Without arguments it runs the tests that `tests/portable.txt` lists."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from .machine import Machine

CHECKOUT = Path(__file__).parents[2]
HOME_VARIABLE = "MAREMARK_WINE_HOME"
"""It names the folder of the Windows machine, which is kept for the next run."""


def copy_checkout(target):
    """Copies the files that git does not ignore. The two systems must not share their caches of bytecode."""
    command = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    listing = subprocess.run(command, cwd=CHECKOUT, check=True, capture_output=True, text=True).stdout
    for earlier_copy in target.rglob("*"):
        if earlier_copy.is_file() and earlier_copy.suffix != ".pyc":  # Compiling anew would take longer than a test.
            earlier_copy.unlink()
    for name in listing.split("\0"):
        if (CHECKOUT / name).is_file():
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(CHECKOUT / name, target / name)


def main(arguments):
    default_home = Path(tempfile.gettempdir(), f"maremark-wine-{os.getuid()}")
    machine = Machine(Path(os.environ.get(HOME_VARIABLE, default_home)).resolve())
    copy_checkout(machine.checkout)
    try:
        machine.set_up()
        return machine.run("python", "-m", "pytest", r"--basetemp=D:\tmp", *(arguments or ["@tests/portable.txt"]))
    finally:
        machine.shut_down()


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
