"""Paths and commands, as each system writes them."""

import ntpath
from types import SimpleNamespace

import pytest

from pytest_maremark import system
from pytest_maremark.settings import resolve
from pytest_maremark.system import spelling


@pytest.fixture
def as_on_windows(monkeypatch):
    monkeypatch.setattr(spelling, "sys", SimpleNamespace(platform="win32"))
    monkeypatch.setattr(spelling, "os", SimpleNamespace(path=ntpath, sep="\\"))


def test_a_path_on_another_drive_stays_absolute(as_on_windows):
    assert system.relative_path(r"D:\a\tests\b.py", r"D:\a\src") == "../tests/b.py"
    assert system.relative_path(r"C:\Temp\out", r"D:\a") == "C:/Temp/out"


def test_a_build_command_keeps_its_backslashes_on_windows(as_on_windows):
    settings = resolve({}, {"build": r'python tools\make.py "C:\Program Files\x" #1'})
    assert settings.build == ("python", r"tools\make.py", r"C:\Program Files\x", "#1")


def test_a_command_is_quoted_for_the_shells_of_windows(as_on_windows):
    words = ["pytest", "a.py::test[x]", "-k", "a and b", "a&b", 'say "x"', "out\\", ""]
    expected = r'pytest "a.py::test[x]" -k "a and b" "a&b" "say \"x\"" "out\\" ""'
    assert system.command_line(words) == expected
    assert system.requoted("pytest 'a.py::test[x]'") == 'pytest "a.py::test[x]"'
