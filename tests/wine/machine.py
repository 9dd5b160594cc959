"""A Windows machine in one folder: a prefix of Wine with two drives, CPython, a virtual environment and `git.exe`."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from uv import find_uv_bin

HERE = Path(__file__).parent
PYTHON_VERSION = "3.11"
"""Later ones call functions of Windows that Wine 8 lacks."""
COMPILER = "x86_64-w64-mingw32-gcc"
NEEDED_PROGRAMS = ("wine", "wineserver", COMPILER, "micromamba", "git")

WRITE_LAUNCHERS = """
from importlib.metadata import entry_points
from pip._vendor.distlib.scripts import ScriptMaker

maker = ScriptMaker(None, "C:/venv/Scripts")
maker.variants = {""}
for name in ("pytest", "maremark"):
    maker.make(f"{name} = {entry_points(group='console_scripts')[name].value}")
"""
"""An installer on Linux writes no `pytest.exe`, so the Windows Python does that with this program."""


class Machine:
    def __init__(self, home):
        self.home = home
        self.drive_c = home / "prefix" / "drive_c"
        self.checkout = home / "drive_d" / "checkout"
        self._variables = {
            **os.environ,
            "WINEPREFIX": str(home / "prefix"),
            "WINEDEBUG": "-all",
            # Wine is not to fetch .NET or a browser, and its own C library lacks functions that NumPy calls.
            "WINEDLLOVERRIDES": "mscoree,mshtml=;ucrtbase=n,b",
            "WINEPATH": r"C:\venv\Scripts;C:\git;C:\python\Library\bin",
            "LANG": "C.UTF-8",
        }
        for name in ("PYTHONDONTWRITEBYTECODE", "TMPDIR"):
            self._variables.pop(name, None)

    def set_up(self):
        """Installs whatever is missing or out of date."""
        missing = [program for program in NEEDED_PROGRAMS if not shutil.which(program)]
        if missing:
            sys.exit(f"These programs are missing: {', '.join(missing)}. See tests/wine/__init__.py.")
        if not (self.drive_c / "venv").exists():
            self._install_windows()
            self._install_python()
        self._install_git()
        self._install_packages()

    def _install_windows(self):
        self._require("wineboot", "--init")
        self._require("winecfg", "-v", "win10")
        drive_d = self.home / "prefix" / "dosdevices" / "d:"
        drive_d.unlink(missing_ok=True)
        drive_d.symlink_to(self.checkout.parent)

    def _install_python(self):
        folder = self.drive_c / "python"
        command = ["micromamba", "create", "--yes", "--quiet", "--prefix", folder, "--platform", "win-64"]
        command += ["--channel", "conda-forge", f"python={PYTHON_VERSION}"]
        subprocess.run(command, check=True, env={**os.environ, "CONDA_OVERRIDE_WIN": "10"})
        shutil.rmtree(folder / "lib", ignore_errors=True)  # To Windows, it has the same name as the real `Lib`.
        self._require(r"C:\python\python.exe", "-m", "venv", "--without-pip", r"C:\venv")

    def _install_git(self):
        folder = self.drive_c / "git"
        shutil.rmtree(folder, ignore_errors=True)
        (folder / "calls").mkdir(parents=True)
        shutil.copy(HERE / "git_on_linux.py", folder)
        constants = [f'-DPYTHON_ON_LINUX="{os.path.realpath(sys.executable)}"', f'-DFOLDER_ON_LINUX="{folder}"']
        subprocess.run([COMPILER, "-municode", *constants, HERE / "git.c", "-o", folder / "git.exe"], check=True)

    def _install_packages(self):
        """Installs the checkout as editable, with the extra `test`, unless its `pyproject.toml` is as it was."""
        wanted = (self.checkout / "pyproject.toml").read_bytes()
        installed = self.home / "installed.toml"
        if installed.exists() and installed.read_bytes() == wanted:
            return
        site = self.drive_c / "venv" / "Lib" / "site-packages"
        command = [find_uv_bin(), "pip", "install", "--quiet", "--link-mode=copy", "--target", site]
        command += ["--python", sys.executable, "--python-version", PYTHON_VERSION, "--python-platform", "windows"]
        subprocess.run([*command, "--editable", f"{self.checkout}[test]"], check=True)
        for link_to_the_checkout in site.glob("*pytest_maremark.pth"):
            link_to_the_checkout.write_text("D:\\checkout\n")
        self._require("python", "-c", WRITE_LAUNCHERS)
        installed.write_bytes(wanted)

    def run(self, *command):
        """Runs a Windows program in the checkout, shows its output, and returns its exit code."""
        # Python does not start under Wine 8 unless all three of its streams are pipes.
        streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        with subprocess.Popen(["wine", *command], cwd=self.checkout, env=self._variables, **streams) as process:
            process.stdin.close()
            while output := process.stdout.read1():
                sys.stdout.buffer.write(output)
                sys.stdout.flush()
        return process.returncode

    def _require(self, *command):
        if self.run(*command):
            sys.exit(f"{command[0]} failed under Wine.")

    def shut_down(self):
        """Ends every process of this machine, and of no other."""
        if shutil.which("wineserver"):
            subprocess.run(["wineserver", "--kill"], env=self._variables, check=False)
