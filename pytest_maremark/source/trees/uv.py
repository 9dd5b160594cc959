"""Runs the uv that comes with this plugin."""

import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from pytest_maremark.record.text import without_logins


class Refused(Exception):
    """uv failed, or installed the wrong thing. The message may name an index, so it must stay out of the record."""


def run(arguments: Sequence[str], folder: Path, environment: Mapping[str, str]) -> str:
    """Runs uv in a folder, for the Python of this process, and returns its output."""
    from uv import find_uv_bin

    command = [find_uv_bin(), *arguments, f"--python={sys.executable}", "--color=never"]
    finished = subprocess.run(
        command, cwd=folder, env=environment, stdin=subprocess.DEVNULL, capture_output=True, check=False
    )
    if finished.returncode:
        message = os.fsdecode(finished.stderr).strip()
        raise Refused(without_logins(message))
    return os.fsdecode(finished.stdout)
