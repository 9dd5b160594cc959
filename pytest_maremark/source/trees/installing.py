"""Fetches one distribution with uv, exactly as a dependency pin has it, into a cache of ours.

Each distribution gets a folder of its own, whose name is a digest of all that decides its content. The folder appears
only once the content has been verified. A pin that may mean something else in a later run is cached in the scratch
folder, for this run alone.

A *pin* (`locks/pins.py`) is what one entry of a lock or a requirements file asks for: a version, a range or an address.
The *scratch folder* is the run's temporary folder, which also holds the trees.
"""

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

from . import git, uv
from .checkouts import Checkout
from .indexes import Settings, settings_for

# This lies in the user's cache folder. Any package beside it was fetched by name alone, and is never used.
_CACHE = "maremark/verified"

# This finds the full id of a commit at the end of a repository's address.
_COMMIT_IN_AN_ADDRESS = re.compile(r"@([0-9a-f]{40,64})(#|$)")


@dataclass
class Installer:
    """Fetches distributions for one run. It changes neither a tree nor the user's environment."""

    scratch: Path

    def get(self, tree: Checkout, name: str, pin: Pin, *, afresh: bool = False) -> metadata.Distribution:
        """Returns the distribution that a pin of this tree asks for, without its dependencies.

        `name` is empty for a pin that is an address alone. `afresh` passes over what earlier runs have cached, for a
        range that asks for the latest version.
        """
        empty_index = self.scratch / "no-index"
        empty_index.mkdir(exist_ok=True)
        pyproject = PinFile(tree.folder, tree.source.repository, Path(tree.project, "pyproject.toml").as_posix())
        name_to_look_up = "" if pin.url or pin.file else name
        settings = settings_for(name_to_look_up, pin, pyproject, empty_index)

        # The empty index has another path in every run, which must not spoil the key.
        key = _cache_key(name, pin, settings).replace(empty_index.as_uri(), "")
        comes_from_a_tree = self.scratch.as_uri() in key
        cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", _CACHE)
        if afresh or comes_from_a_tree or _is_a_moving_address(pin):
            folder = self.scratch / digest(key)
        else:
            folder = cache / digest(key)

        try:
            if not folder.is_dir():
                self._install(name, pin, settings, folder)
            return _verified_distribution(folder, name, pin)
        except uv.Refused as error:
            # uv's words and the address may name an index, so they stay out of the error, which goes into the record.
            lines = [printable(line) for line in str(error).splitlines()]
            print("\n".join(lines), file=sys.stderr)
            wanted = f"{name or 'a package'} from its address" if pin.url else f"{name}{pin.specifier}"
            raise TreeFailed(f"the {tree.side} needs {wanted}, which uv could not install", tree.side) from None

    def _install(self, name: str, pin: Pin, settings: Settings, folder: Path) -> None:
        """Has uv install the pin, verifies the result, and only then moves it to `folder`."""
        folder.parent.mkdir(parents=True, exist_ok=True)
        with (
            tempfile.TemporaryDirectory(dir=self.scratch) as project,
            tempfile.TemporaryDirectory(dir=folder.parent) as unfinished,
        ):
            _write_project(Path(project), name, pin, settings)
            target = Path(unfinished, "site")
            uv.run(_install_arguments(name, settings, target), Path(project), settings.environment)

            _verified_distribution(target, name, pin)
            for direct_url_file in target.glob("*.dist-info/direct_url.json"):
                _check_commit(json.loads(direct_url_file.read_bytes()), pin)
                direct_url_file.unlink()  # It holds the address, which may have a credential in it.

            with contextlib.suppress(OSError):  # Another run may have been quicker.
                target.rename(folder)


def _cache_key(name: str, pin: Pin, settings: Settings) -> str:
    """Returns a text with all that decides which files get installed."""
    python = [sys.implementation.cache_tag, getattr(sys, "abiflags", ""), sysconfig.get_platform()]
    return repr([python, name, (pin.specifier, pin.url), sorted(pin.hashes), pin.file, settings.places])


def _is_a_moving_address(pin: Pin) -> bool:
    """Returns whether the pin is an address, such as a branch, whose content no hash or commit holds fixed."""
    return bool(pin.url) and not pin.hashes and not _COMMIT_IN_AN_ADDRESS.search(pin.url)


def _write_project(folder: Path, name: str, pin: Pin, settings: Settings) -> None:
    """Writes a project that tells uv what to install and where to look.

    Addresses go into these files and not on the command line, since any user can read a process's arguments.
    """
    import tomli_w

    tied_to_an_index = list(settings.table.get("sources", ()))
    pyproject = {
        "project": {"name": "maremark-side", "version": "0", "dependencies": tied_to_an_index},
        "tool": {"uv": settings.usable_table},
    }
    (folder / "pyproject.toml").write_text(tomli_w.dumps(pyproject), encoding="utf-8")

    words = [pin.requirement(name)]
    if not pin.is_from_git:
        words += [f"--hash={file_hash}" for file_hash in sorted(pin.hashes)]
    (folder / "pin.txt").write_text(" ".join(words), encoding="utf-8")


def _install_arguments(name: str, settings: Settings, target: Path) -> list[str]:
    """Returns uv's arguments for installing the project of `_write_project` into `target`."""
    arguments = ["pip", "install", "--quiet", "--no-deps", "--link-mode=copy", f"--target={target}"]
    is_offline = settings.environment.get("UV_OFFLINE") or settings.table.get("offline")
    if name and not is_offline:
        arguments.append(f"--refresh-package={name}")  # uv's own cache may not know a new release.
    return [*arguments, "-r", "pyproject.toml", "-r", "pin.txt"]


def _verified_distribution(folder: Path, name: str, pin: Pin) -> metadata.Distribution:
    """Returns the one distribution in a folder, or raises if that is not what the pin asks for.

    A setting of the machine, such as an override, can make uv install something else without a word.
    """
    distributions = list(metadata.distributions(path=[str(folder)]))
    # A repository's version may be made from its tags or from the date, so any version is accepted there.
    allowed_versions = SpecifierSet("" if pin.is_from_git else pin.specifier)
    if len(distributions) == 1:
        distribution = distributions[0]
        has_the_name = name in ("", canonicalize_name(distribution.name))
        if has_the_name and allowed_versions.contains(distribution.version, prereleases=True):
            return distribution
    installed = ", ".join(f"{distribution.name} {distribution.version}" for distribution in distributions)
    raise uv.Refused(f"uv installed {installed or 'nothing'} instead")


def _check_commit(direct_url: dict[str, dict[str, str]], pin: Pin) -> None:
    """Raises if the pin names a commit, and the distribution's `direct_url.json` names another."""
    match = _COMMIT_IN_AN_ADDRESS.search(pin.url)
    if not match:
        return
    wanted_commit = match[1]
    if direct_url.get("vcs_info", {}).get("commit_id") != wanted_commit:
        raise uv.Refused(f"uv installed another commit than {wanted_commit[: git.SHORT_ID_DIGITS]}")
