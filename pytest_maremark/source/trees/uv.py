"""Running the uv that comes with this plugin."""

import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from pytest_maremark.record.text import without_logins


class Refused(Exception):
    """With what uv said, which may name an index and so stays out of the record."""


def run(arguments: Sequence[str], folder: Path, environment: Mapping[str, str]) -> str:
    from uv import find_uv_bin

    command = [find_uv_bin(), *arguments, f"--python={sys.executable}", "--color=never"]
    finished = subprocess.run(
        command, cwd=folder, env=environment, stdin=subprocess.DEVNULL, capture_output=True, check=False
    )
    if finished.returncode:
        raise Refused(without_logins(os.fsdecode(finished.stderr).strip()))
    return os.fsdecode(finished.stdout)
