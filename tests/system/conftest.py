import os
import sys
from pathlib import Path

import pytest


@pytest.fixture
def off_linux(real_starts, monkeypatch):
    """Has the processes that a test starts do without Linux's means. On any other system they do so anyway."""
    if sys.platform == "linux":
        monkeypatch.setenv("PYTHONPATH", str(Path(__file__).with_name("as_on_macos")), prepend=os.pathsep)
