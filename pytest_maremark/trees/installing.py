"""Getting one distribution with uv, into a cache of ours, and laying it over the shared environment in one tree."""

import configparser
import contextlib
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from ..record.text import digest
from .imports import SITE
from .locks import Pin

_UV_INDEX_VARIABLES = (
    "UV_INDEX",
    "UV_DEFAULT_INDEX",
    "UV_INDEX_URL",
    "UV_EXTRA_INDEX_URL",
    "UV_FIND_LINKS",
    "UV_CONFIG_FILE",
)
_VARIABLES = {
    **dict.fromkeys(("-i", "--index-url"), "UV_INDEX_URL"),
    **dict.fromkeys(("-f", "--find-links"), "UV_FIND_LINKS"),
    "--extra-index-url": "UV_EXTRA_INDEX_URL",
}
_PIP_KEYS = ("index-url", "extra-index-url", "find-links", "no-index")


class NotToBeHad(Exception):
    """With what the installer said, which may name an index and so stays out of the record."""


@dataclass
class Installer:
    project: Path
    """In the user's checkout, where uv finds its settings."""
    index: Sequence[tuple[str, str]]
    scratch: Path

    def get(self, name: str, pin: Pin, *, afresh: bool) -> metadata.Distribution:
        """`afresh` is for a requirement that may mean something else tomorrow."""
        python = [sys.implementation.cache_tag, getattr(sys, "abiflags", ""), sysconfig.get_platform()]
        given = (
            *map(os.environ.get, _UV_INDEX_VARIABLES),
            *(value for _, value in (*self._pips_settings(), *self.index)),
        )
        indexes = [one for one in given if one and "://" in one]
        cache = Path(
            os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache",
            "maremark",
            digest([str(self.project), python, indexes]),
        )
        folder = (self.scratch if afresh else cache) / f"{name}-{digest(pin)}"
        if not folder.is_dir():
            folder.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=folder.parent) as unfinished:
                self._install(pin.requirement(name), Path(unfinished, name))
                with contextlib.suppress(OSError):  # another run was quicker
                    Path(unfinished, name).rename(folder)
        return next(iter(metadata.distributions(path=[str(folder)])))

    def _install(self, requirement: str, target: Path) -> None:
        from uv import find_uv_bin

        environment, flags = dict(os.environ), []
        for flag, value in (*self._pips_settings(), *self.index):
            # An address may hold a password, which any user could read in the arguments.
            if variable := _VARIABLES.get(flag):
                joint = {"UV_FIND_LINKS": ",", "UV_EXTRA_INDEX_URL": " "}.get(variable)
                environment[variable] = (
                    f"{environment[variable]}{joint}{value}" if joint and environment.get(variable) else value
                )
            else:
                flags.append(f"{flag}={value}".removesuffix("="))
        command = [find_uv_bin(), "pip", "install", "--quiet", "--no-deps", "--link-mode=copy", *dict.fromkeys(flags)]
        command += [f"--python={sys.executable}", f"--target={target}", "--requirement=-"]
        finished = subprocess.run(
            command, cwd=self.project, env=environment, input=requirement.encode(), capture_output=True, check=False
        )
        if finished.returncode:
            raise NotToBeHad(re.sub(r"(?<=://)[^/\s@]*@|\?\w+=[^\s)]*", "", os.fsdecode(finished.stderr).strip()))

    def _pips_settings(self) -> Iterator[tuple[str, str]]:
        """uv does not read them. They count where uv has none of its own."""
        settings = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
        files = (
            self.project / "uv.toml",
            self.project / "pyproject.toml",
            settings / "uv/uv.toml",
            Path("/etc/uv/uv.toml"),
        )
        has_index = re.compile(
            rb"(?m)^\s*(\[\[(tool\.uv\.)?index\]\]|(no-index|(extra-)?index-url|find-links|index) *=)"
        )
        if any(map(os.environ.get, _UV_INDEX_VARIABLES)) or any(
            file.is_file() and has_index.search(file.read_bytes()) for file in files
        ):
            return
        parser = configparser.ConfigParser(interpolation=None, strict=False)
        places: list[Path | str] = ["/etc/xdg/pip", "/etc", Path.home() / ".pip", settings / "pip", sys.prefix]
        if (named := os.environ.get("PIP_CONFIG_FILE", "")) != os.devnull:
            parser.read([*(Path(place, "pip.conf") for place in places), named], encoding="utf-8")
        for key in _PIP_KEYS:
            configured = parser.get("install", key, fallback=parser.get("global", key, fallback=""))
            for value in os.environ.get(f"PIP_{key.upper().replace('-', '_')}", configured).split():
                if key != "no-index" or value.lower() in ("1", "true", "yes", "on"):
                    yield f"--{key}", "" if key == "no-index" else value
        yield "--index-strategy", "unsafe-best-match"  # as pip chooses


def lay(distribution: metadata.Distribution, tree: Path, *, replaced: Sequence[str]) -> set[str]:
    """Returns its files, by their paths in the tree. `replaced` are the installed version's top-level modules."""
    site = tree / SITE
    site.mkdir(parents=True, exist_ok=True)
    (site.parent / "pyvenv.cfg").touch()  # pytest collects nothing in an environment
    laid = set()
    for file in distribution.files or ():
        source = Path(str(file.locate()))
        if file.parts[0] not in ("..", "bin") and file.suffix != ".pyc" and not file.is_absolute() and source.is_file():
            (site / file).parent.mkdir(parents=True, exist_ok=True)
            (site / file).unlink(missing_ok=True)
            shutil.copy2(source, site / file)
            laid.add(f"{SITE}/{file.as_posix()}")
    kept = {path.name.partition(".")[0] for path in site.iterdir()}
    for module in set(filter(str.isidentifier, replaced)) - kept - {"__pycache__"}:
        gone = 'raise ModuleNotFoundError(f"No module named {__name__!r}", name=__name__)\n'
        (site / f"{module}.py").write_text(gone, encoding="utf-8")
    return laid
