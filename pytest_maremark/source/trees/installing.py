"""Fetching one distribution with uv, exactly as a pin has it, into a cache of ours."""

import contextlib
import json
import os
import re
import sys
import sysconfig
import tempfile
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from pytest_maremark.errors import TreeFailed
from pytest_maremark.record.text import digest, printable
from pytest_maremark.source.trees.locks.pins import Pin, PinFile

from . import uv
from .checkouts import Checkout
from .indexes import Settings, settings_for

_CACHE = "maremark/verified"
"""What lies beside it was fetched by name alone, and is never used."""
_COMMIT = re.compile(r"@([0-9a-f]{40,64})(#|$)")


@dataclass
class Installer:
    scratch: Path

    def get(self, tree: Checkout, name: str, pin: Pin, *, afresh: bool = False) -> metadata.Distribution:
        """`name` is empty for an address alone. `afresh` is for a range that asks for the latest."""
        (empty := self.scratch / "no-index").mkdir(exist_ok=True)
        project = PinFile(tree.folder, tree.source.repository, Path(tree.project, "pyproject.toml").as_posix())
        settings = settings_for("" if pin.url or pin.file else name, pin, project, empty)
        python = [sys.implementation.cache_tag, getattr(sys, "abiflags", ""), sysconfig.get_platform()]
        key = repr([python, name, pin[:2], sorted(pin.hashes), pin.file, settings.places]).replace(empty.as_uri(), "")
        may_move = afresh or self.scratch.as_uri() in key or (pin.url and not (pin.hashes or _COMMIT.search(pin.url)))
        cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", _CACHE)
        folder = (self.scratch if may_move else cache) / digest(key)
        try:
            if not folder.is_dir():
                self._install(name, pin, settings, folder)
            return _verified(folder, name, pin)
        except uv.Refused as error:
            print(*map(printable, str(error).splitlines()), sep="\n", file=sys.stderr)
            wanted = f"{name or 'a package'} from its address" if pin.url else f"{name}{pin.specifier}"
            raise TreeFailed(f"the {tree.side} needs {wanted}, which uv could not install", tree.side) from None

    def _install(self, name: str, pin: Pin, settings: Settings, folder: Path) -> None:
        """In a project of its own. Addresses go in files, since any user can read a process's arguments."""
        import tomli_w

        folder.parent.mkdir(parents=True, exist_ok=True)
        with (
            tempfile.TemporaryDirectory(dir=self.scratch) as project,
            tempfile.TemporaryDirectory(dir=folder.parent) as unfinished,
        ):
            own = {"name": "maremark-side", "version": "0", "dependencies": list(settings.table.get("sources", ()))}
            table = {"project": own, "tool": {"uv": settings.usable_table}}
            Path(project, "pyproject.toml").write_text(tomli_w.dumps(table), encoding="utf-8")
            hashes = [] if pin.url.startswith("git+") else [f"--hash={one}" for one in sorted(pin.hashes)]
            Path(project, "pin.txt").write_text(" ".join([pin.requirement(name), *hashes]), encoding="utf-8")
            target = Path(unfinished, "site")
            command = ["pip", "install", "--quiet", "--no-deps", "--link-mode=copy", f"--target={target}"]
            if not (settings.environment.get("UV_OFFLINE") or settings.table.get("offline")) and name:
                command.append(f"--refresh-package={name}")  # uv's own cache may not know a new release
            uv.run([*command, "-r", "pyproject.toml", "-r", "pin.txt"], Path(project), settings.environment)
            _verified(target, name, pin)
            for note in target.glob("*.dist-info/direct_url.json"):
                _check_commit(json.loads(note.read_bytes()), pin)
                note.unlink()  # it holds the address
            with contextlib.suppress(OSError):  # another run was quicker
                target.rename(folder)


def _verified(folder: Path, name: str, pin: Pin) -> metadata.Distribution:
    """A setting of the machine, such as an override, can make uv install something else without a word."""
    found = list(metadata.distributions(path=[str(folder)]))
    # A repository's version may be made from its tags or the date.
    allowed = SpecifierSet("" if pin.url.startswith("git+") else pin.specifier)
    if len(found) == 1 and name in ("", canonicalize_name(found[0].name)):  # noqa: SIM102
        if allowed.contains(found[0].version, prereleases=True):
            return found[0]
    raise uv.Refused(f"uv installed {', '.join(f'{one.name} {one.version}' for one in found) or 'nothing'} instead")


def _check_commit(note: dict[str, dict[str, str]], pin: Pin) -> None:
    if (wanted := _COMMIT.search(pin.url)) and note.get("vcs_info", {}).get("commit_id") != wanted[1]:
        raise uv.Refused(f"uv installed another commit than {wanted[1][:12]}")
