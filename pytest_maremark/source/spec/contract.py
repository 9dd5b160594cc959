"""Contracts: two commits and the inputs that both run on."""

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

from .closures import normal_form
from .layout import Layout, SpecRules


def make_contract(root: Path, parent: str, patch: str, seeds: tuple[int, ...], hash_seed: int) -> Contract:
    parent_sha, patch_sha = (git.require_commit(root, revision) for revision in (parent, patch))
    if parent_sha == patch_sha:
        raise MaremarkError(f"{parent!r} and {patch!r} are the same commit")
    if patch_sha[:12] in git.ancestors(root, parent_sha):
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
    """Of the test modules, and of the rest of the spec. By the default rules, so that no setting moves them."""
    listed = {path: entry for path, entry in git.entries(root, commit).items() if entry[0] != git.SUBMODULE}
    layout = Layout(list(listed), SpecRules(), by_name_alone=True)
    forms = [
        (layout.is_test_module(path), ascii((path, normal_form(path, source))))
        for path, source in git.read_files(root, listed, layout.spec_files)
    ]
    return digest([form for is_test, form in forms if is_test]), digest(
        [form for is_test, form in forms if not is_test]
    )


def read_contract(path: Path | str) -> Contract:
    contract = read_yaml(path, Contract)
    for key in ("parent_sha", "patch_sha"):
        sha = getattr(contract, key).lower()
        if not re.fullmatch(r"[0-9a-f]{4,64}", sha):
            raise MaremarkError(f"{path}: {key} must be a commit's SHA, of at least 4 digits; got {sha[:70]!r}")
        setattr(contract, key, sha)
    seeds = contract.seeds
    if not 0 < len(seeds) <= MAX_SEEDS or len(set(seeds)) < len(seeds) or not all(0 <= s < 2**63 for s in seeds):
        raise MaremarkError(f"{path}: seeds must list 1 to {MAX_SEEDS:,} different whole numbers, none negative")
    if not 0 <= contract.hash_seed < 2**32:
        raise MaremarkError(f"{path}: hash_seed must be from 0 to {2**32 - 1}")
    contract.seeds = tuple(sorted(seeds))
    return contract


def side_under(contract: Contract, root: Path, tree: Tree) -> Side:
    """Which side this tree is. Any other tree is refused."""
    if not tree.revision:
        raise MaremarkError("a contract names two commits, and this tree is not in a git repository")
    sides: dict[Side, str] = {"parent": contract.parent_sha, "patch": contract.patch_sha}
    commits = {side: git.require_commit(root, sha) for side, sha in sides.items()}
    # By content: committing a ticket does not make another tree of it.
    matching = [side for side, commit in commits.items() if git.digest_of(git.entries(root, commit)) == tree.content]
    if not matching:
        state = tree.revision[:12]
        if tree.dirty:
            edits = git.working_entries(root).items() ^ git.entries(root, tree.revision).items()
            state += f" with uncommitted changes, such as {min(edits, default=['a file'])[0]}"
        raise MaremarkError(
            f"this tree ({state}) is neither the contract's parent ({contract.parent_sha[:12]}) "
            f"nor its patch ({contract.patch_sha[:12]})"
        )
    if _spec_hashes(root, commits["patch"]) != (contract.spec_hash, contract.fixture_closure_hash):
        raise MaremarkError(
            "the contract's spec_hash or fixture_closure_hash is not that of its patch; "
            "write it again with `maremark contract`"
        )
    return next((side for side in matching if commits[side] == tree.revision), matching[0])


def settings_under(contract: Contract, settings: Settings, given: Container[str]) -> Settings:
    """`given` names the settings that are on the command line."""
    for name in ("seeds", "hash_seed"):
        if name in given and getattr(settings, name) != getattr(contract, name):
            raise MaremarkError(f"{flag_of(name)} differs from the contract, which fixes it")
    constants = (contract.parent_sha[:12], contract.patch_sha[:12])
    return dataclasses.replace(settings, seeds=contract.seeds, hash_seed=contract.hash_seed, constants=constants)
