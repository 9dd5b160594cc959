"""Makes, reads and enforces contracts.

A contract names two commits, and fixes the seeds on which both run. The two sides can then be recorded apart from each
other, and still be compared. It also holds two hashes of the patch's whole spec.
"""

import dataclasses
import re
from collections.abc import Container
from pathlib import Path

from pytest_maremark.errors import MaremarkError
from pytest_maremark.record.decision import Contract
from pytest_maremark.record.documents import read_yaml
from pytest_maremark.record.events import Side, Tree
from pytest_maremark.record.text import digest
from pytest_maremark.settings import MAX_SEEDS, Settings, flag_of
from pytest_maremark.source.trees import git

from .layout import Layout, SpecRules
from .syntax import normal_form

_SHORT_SHA_DIGITS = 12
"""Messages and settings name a commit by this many digits. `git.ancestors` shortens its results to the same length."""
_SHA = re.compile(r"[0-9a-f]{4,64}")
"""Matches anything from git's shortest abbreviation to a whole SHA-256."""
_MAX_QUOTED_LENGTH = 70
"""An error quotes this many characters of a wrong SHA, which is enough to show any right one whole."""
_MAX_SEED = 2**63 - 1
"""A seed must fit in a signed integer of 64 bits."""
_MAX_HASH_SEED = 2**32 - 1
"""PYTHONHASHSEED accepts no larger value."""


def make_contract(root: Path, parent: str, patch: str, seeds: tuple[int, ...], hash_seed: int) -> Contract:
    """Returns the contract between two revisions of the repository at `root`."""
    parent_sha = git.require_commit(root, parent)
    patch_sha = git.require_commit(root, patch)
    if parent_sha == patch_sha:
        raise MaremarkError(f"{parent!r} and {patch!r} are the same commit")
    if _short(patch_sha) in git.ancestors(root, parent_sha):
        raise MaremarkError(f"the sides are reversed: {patch!r} is an ancestor of {parent!r}")
    spec_hash, fixture_closure_hash = _spec_hashes(root, patch_sha)
    return Contract(
        contract_version=1,
        parent_sha=parent_sha,
        patch_sha=patch_sha,
        spec_hash=spec_hash,
        fixture_closure_hash=fixture_closure_hash,
        seeds=seeds,
        hash_seed=hash_seed,
    )


def _spec_hashes(root: Path, commit: str) -> tuple[str, str]:
    """Returns a hash of the commit's test modules, and a hash of the rest of its spec.

    The default rules say what is spec, so that no setting can move the hashes.
    """
    files = {}
    for path, entry in git.entries(root, commit).items():
        mode, _ = entry
        if mode != git.SUBMODULE:
            files[path] = entry
    layout = Layout(list(files), SpecRules(), by_name_alone=True)

    test_modules = []
    other_spec = []
    for path, source in git.read_files(root, files, layout.spec_files):
        hashed_text = ascii((path, normal_form(path, source)))
        if layout.is_test_module(path):
            test_modules.append(hashed_text)
        else:
            other_spec.append(hashed_text)
    return digest(test_modules), digest(other_spec)


def read_contract(path: Path | str) -> Contract:
    """Reads and validates a contract. Its SHAs are put in lower case and its seeds in order, since it is hashed."""
    contract = read_yaml(path, Contract)
    contract.parent_sha = _valid_sha(path, "parent_sha", contract.parent_sha)
    contract.patch_sha = _valid_sha(path, "patch_sha", contract.patch_sha)
    if not _are_valid_seeds(contract.seeds):
        raise MaremarkError(f"{path}: seeds must list 1 to {MAX_SEEDS:,} different whole numbers, none negative")
    if not 0 <= contract.hash_seed <= _MAX_HASH_SEED:
        raise MaremarkError(f"{path}: hash_seed must be from 0 to {_MAX_HASH_SEED}")
    contract.seeds = tuple(sorted(contract.seeds))
    return contract


def _valid_sha(path: Path | str, key: str, written: str) -> str:
    """Returns the SHA in lower case. `path` and `key` say where it was written, for the error."""
    sha = written.lower()
    if not _SHA.fullmatch(sha):
        quoted = sha[:_MAX_QUOTED_LENGTH]
        raise MaremarkError(f"{path}: {key} must be a commit's SHA, of at least 4 digits; got {quoted!r}")
    return sha


def _are_valid_seeds(seeds: tuple[int, ...]) -> bool:
    has_valid_length = 0 < len(seeds) <= MAX_SEEDS
    are_different = len(set(seeds)) == len(seeds)
    return has_valid_length and are_different and all(0 <= seed <= _MAX_SEED for seed in seeds)


def side_under(contract: Contract, root: Path, tree: Tree) -> Side:
    """Returns which side of the contract the tree is. It raises if the tree is neither, or if the hashes are wrong."""
    if not tree.revision:
        raise MaremarkError("a contract names two commits, and this tree is not in a git repository")
    commits: dict[Side, str] = {
        "parent": git.require_commit(root, contract.parent_sha),
        "patch": git.require_commit(root, contract.patch_sha),
    }
    # Trees are matched by their content, so that committing a ticket does not make another tree of one.
    matching_sides = []
    for side, commit in commits.items():
        if git.digest_of(git.entries(root, commit)) == tree.content:
            matching_sides.append(side)
    if not matching_sides:
        state = _describe_tree(root, tree.revision, is_dirty=tree.dirty)
        raise MaremarkError(
            f"this tree ({state}) is neither the contract's parent ({_short(contract.parent_sha)}) "
            f"nor its patch ({_short(contract.patch_sha)})"
        )
    if _spec_hashes(root, commits["patch"]) != (contract.spec_hash, contract.fixture_closure_hash):
        raise MaremarkError(
            "the contract's spec_hash or fixture_closure_hash is not that of its patch; "
            "write it again with `maremark contract`"
        )
    # Where both commits have the same content, the one that is checked out decides.
    for side in matching_sides:
        if commits[side] == tree.revision:
            return side
    return matching_sides[0]


def _describe_tree(root: Path, revision: str, *, is_dirty: bool) -> str:
    """Names the tree's commit for an error message, with one of its uncommitted changes if it has any."""
    if not is_dirty:
        return _short(revision)
    differing_entries = git.working_entries(root).items() ^ git.entries(root, revision).items()
    example = min((path for path, _ in differing_entries), default="a file")
    return f"{_short(revision)} with uncommitted changes, such as {example}"


def settings_under(contract: Contract, settings: Settings, given: Container[str]) -> Settings:
    """Returns the settings with those that the contract fixes.

    `given` names the settings that are on the command line. It is an error if one of those contradicts the contract.
    """
    for name in ("seeds", "hash_seed"):
        if name in given and getattr(settings, name) != getattr(contract, name):
            raise MaremarkError(f"{flag_of(name)} differs from the contract, which fixes it")
    both_commits = (_short(contract.parent_sha), _short(contract.patch_sha))
    return dataclasses.replace(settings, seeds=contract.seeds, hash_seed=contract.hash_seed, constants=both_commits)


def _short(sha: str) -> str:
    return sha[:_SHORT_SHA_DIGITS]
