"""A tree for a history: one commit's code under the newest spec, so that every commit runs the same checks.

A *history* is the search through a range of commits in `history/`. A test is *in step* with a commit if the newest spec
has it as the commit did, so that it is safe to run on that code (`source/reach/spec_changes.py`).
"""

import re
from pathlib import Path

from pytest_maremark import system
from pytest_maremark.record.events import Side
from pytest_maremark.runner.comparison.request import Request
from pytest_maremark.source.reach.index import Index
from pytest_maremark.source.reach.spec_changes import SpecChanges
from pytest_maremark.source.spec.layout import Layout
from pytest_maremark.source.spec.overlay import tolerate_missing_code
from pytest_maremark.source.trees import git
from pytest_maremark.source.trees.checkouts import Checkout, check_out
from pytest_maremark.source.trees.objects import Fetcher

_PYTEST_CONFIGURATION = re.compile(r"(.*/)?\.?pytest\.(ini|toml)")


def check_out_with_the_newest_spec(
    commit: str, side: Side, folder: Path, request: Request, fetcher: Fetcher
) -> Checkout:
    """Checks out a commit with its spec replaced by that of `request.spec_from`, which must be set."""
    assert request.spec_from
    newest_files, rules = request.spec_from
    commit_files = git.entries(request.source.repository, commit)
    all_paths = list(commit_files | newest_files)
    layout = Layout(all_paths, rules)
    spec_paths = _spec_among(all_paths, layout, request)

    files = {}
    for path, entry in newest_files.items():
        if path in spec_paths or _PYTEST_CONFIGURATION.fullmatch(path):
            files[path] = entry
    # The commit's files come second, so it keeps any configuration of its own, which says where its code lies.
    for path in commit_files.keys() - spec_paths:
        files[path] = commit_files[path]

    checkout = check_out(request.source, commit, side, folder, fetcher, files)
    checkout.is_in_step = _changes_of_the_spec(checkout, commit, commit_files, layout, fetcher).are_in_step
    # The newest spec may import names that this commit's code does not have yet.
    for path in spec_paths & newest_files.keys():
        if path.endswith(".py"):
            tolerate_missing_code(folder / path)
    return checkout


def _spec_among(paths: list[str], layout: Layout, request: Request) -> set[str]:
    """Returns the layout's spec, with the benchmark files that the command names and asv's configuration."""
    named_paths = set()
    for argument in request.invocation.paths:
        file = request.invocation.folder / argument.partition("::")[0]
        named_paths.add(system.relative_path(file, request.source.repository))

    spec_paths = set()
    for path in paths:
        is_a_named_benchmark = path in named_paths and "bench" in path
        if layout.is_spec(path) or is_a_named_benchmark or "asv.conf.json" in path:
            spec_paths.add(path)
    return spec_paths


def _changes_of_the_spec(
    checkout: Checkout, commit: str, commit_files: git.Entries, layout: Layout, fetcher: Fetcher
) -> SpecChanges:
    """Returns how the spec in the checkout differs from the commit's own, which tells what is still in step."""
    repository = checkout.source.repository
    index = Index(checkout.folder)
    differing_paths = {path for path, _ in commit_files.items() ^ checkout.entries.items()}
    replaced_modules = [path for path in differing_paths if path in commit_files and path.endswith(".py")]

    object_ids = set()
    for path in replaced_modules:
        _mode, object_id = commit_files[path]
        object_ids.add(object_id)
    fetcher.get_files(repository, commit, object_ids)
    commit_sources = dict(git.read_files(repository, commit_files, replaced_modules))

    versions = {path: (commit_sources.get(path, b""), index.source(path)) for path in differing_paths}
    return SpecChanges(versions, index, layout, checkout.project)
