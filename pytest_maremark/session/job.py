"""What the gate asks of one real pytest session, which is the user's run or a repeat of it in a copy of a tree.

The controller saves a `Job` in a folder, and names that folder on pytest's command line. Each process of the session
loads the job from there, and writes its journal beside it.

A session is *in step* if its tests were written for its tree's code, and *confined* if it may have no effects outside
its own folders (see `effects/`). *Import pins* say from where in a tree the project must be imported. To *weigh* tests
is to measure their costs (see `costs/`).
"""

import os
import pickle
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

T = TypeVar("T")
FLAG = "--maremark-session"
"""This option names the job's folder. Unlike a variable, it is passed on by pytest-xdist, and not by tests."""
_JOB_FILE = "job"


def module_of(test: str) -> str:
    """Returns the path of the file in a test's id."""
    return test.partition("::")[0]


@dataclass(kw_only=True)
class Changes:
    """What differs between the trees, as far as a session can see it at no cost. Paths are relative to the tree."""

    functions: dict[str, dict[int, str]] = field(default_factory=dict)
    """For each changed module, the ids of its changed functions by their first lines."""
    files: list[str] = field(default_factory=list)
    """Every file that differs, modules too."""
    added_or_removed: dict[str, str] = field(default_factory=dict)
    """Each file that only one tree has, with the outermost folder that comes or goes with it, or else with itself."""

    @property
    def function_ids(self) -> set[str]:
        """The ids of the changed functions of all modules."""
        ids: set[str] = set()
        for ids_by_line in self.functions.values():
            ids.update(ids_by_line.values())
        return ids


class Address(NamedTuple):
    """Where the gate listens, on the loopback interface."""

    port: int
    token: bytes


@dataclass(kw_only=True)
class Repeat:
    """How a session in a copy differs from the user's run."""

    sequences: list[list[str]] | None = None
    """For each process, the tests to run in their order. None runs whatever pytest collects."""
    modules: list[str] | None = None
    """The session collects only these files. None leaves that to the user's command."""
    wanted: Sequence[str] = ()
    """These tests count as selected, even if a plugin would leave them to another job."""
    wanted_anywhere: Sequence[str] = ()
    """These tests count as selected too, but only if they were left out for their position among the other tests."""
    tolerant: bool = True
    """The command may name files and tests that this tree lacks."""
    forgives_tests: bool = False
    """A failed test does not fail the session, so that any other cause shows."""
    is_brief: bool = False
    """The session makes no tracebacks, which take longer than most tests."""
    uses_xdist: bool = False
    random_seed: int | None = None
    """The seed that pytest-randomly chose in the user's run."""
    import_pins_json: str = ""
    """The import pins as JSON, for the audit of where the project was imported from."""
    outputs_since: float = 0
    """The time at which the user's run began. A file that it wrote must not be written again."""
    is_confined: bool = False
    """The session is confined even if its tests are in step with the tree."""
    traces: Changes | None = None
    """If these are given, the session notes for each test all that it runs, and which of these changes it reaches."""
    weighs_for: Address | None = None
    """If this is given, the session runs only the tests that the gate asks for from there, without coverage."""
    asked_for: list[str] | None = None
    """All the tests that the gate may ask for through `weighs_for`."""

    @property
    def tests(self) -> list[str] | None:
        """The tests that the session may run. None means that it may run any."""
        if self.sequences is None:
            return self.asked_for
        tests = []
        for sequence in self.sequences:
            tests.extend(sequence)
        return tests


@dataclass(kw_only=True)
class Job:
    """All that a session must know about its tree, and about what it is to note."""

    folder: str = ""
    """The folder that holds the job, and a journal for each process."""
    tree: str
    """The folder in which the session runs: the user's checkout, or a copy."""
    packages: dict[str, str]
    """The path in the tree of each of the project's packages, by the name under which it is imported."""
    seed: int
    shard: tuple[int, int] = (1, 1)
    """The number of this shard, counted from 1, and how many shards there are."""
    changes: Changes | None = None
    """The changes to watch for. None leaves the session unwatched."""
    repeat: Repeat | None = None
    """It is None in the user's run."""
    code_files: frozenset[str] = frozenset()
    """If the files of the project's code are given, the session counts their queries, requests and commands."""
    spec_files: frozenset[str] = frozenset()
    """The files of the spec, which the session must tell from the code for that count."""
    changed_statements: dict[str, dict[int, str]] = field(default_factory=dict)
    """For each module, the lines whose runs are counted for each test, with the ids of their functions."""

    def save(self) -> str:
        """Writes the job to its folder. Returns the argument that makes pytest carry it out."""
        Path(self.folder, _JOB_FILE).write_bytes(pickle.dumps(self))
        return f"{FLAG}={self.folder}"

    @staticmethod
    def load(folder: str) -> "Job":
        job: Job = pickle.loads(Path(folder, _JOB_FILE).read_bytes())
        return job

    def part_of(self, tests: Sequence[str]) -> list[str]:
        """Returns the tests that belong to this shard. The tests of one module stay together."""
        index, count = self.shard
        return dealt_to(index, count, {test: module_of(test) for test in tests})

    def paths_for(self, file: str) -> Iterator[str]:
        """Yields the paths in the tree that a file may stand for: its own, and any of which it may be a copy.

        The file may be an installed copy of one of the project's packages wherever that package's name is in its path.
        """
        file = file.replace(os.sep, "/")
        tree_prefix = self.tree.replace(os.sep, "/") + "/"
        if file.startswith(tree_prefix):
            yield file.removeprefix(tree_prefix)
        for name, path_in_the_tree in self.packages.items():
            # This is "/shop/" for a package, and "/shop.py" for a single module.
            ending = ".py" if path_in_the_tree.endswith(".py") else "/"
            installed_path = "/" + name.replace(".", "/") + ending
            start = file.find(installed_path)
            while start >= 0:
                path_in_the_package = file[start + len(installed_path) :]
                yield f"{path_in_the_tree}/{path_in_the_package}".removesuffix("/")
                start = file.find(installed_path, start + 1)


def dealt_to(index: int, count: int, places: Mapping[T, Any]) -> list[T]:
    """Returns the items that belong to shard `index` of `count`, where the first shard is 1.

    `places` gives each item its place, such as its module, and the items of one place stay together. The places are
    dealt out in sorted order, so that every machine agrees.
    """
    all_places = sorted(set(places.values()))
    places_of_the_shard = set(all_places[index - 1 :: count])
    return [item for item, place in places.items() if place in places_of_the_shard]
