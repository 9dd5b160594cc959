"""What the gate asks of one real pytest session: the user's own, or a repeat of it in a copy of a tree."""

import os
import pickle
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

T = TypeVar("T")
FLAG = "--maremark-session"
"""Names the job's folder. It is an argument and not a variable, so pytest-xdist passes it on and tests do not."""


def module_of(test: str) -> str:
    return test.partition("::")[0]


@dataclass(kw_only=True)
class Changes:
    """What differs between the trees, as far as a session can see it at no cost. Paths start from the tree."""

    functions: dict[str, dict[int, str]] = field(default_factory=dict)
    """For each changed module, the ids of its changed functions by their first lines."""
    files: list[str] = field(default_factory=list)
    """Every file that differs, modules too."""
    added_or_removed: dict[str, str] = field(default_factory=dict)
    """Each file that only one tree has, with the outermost folder that goes with it, or else with itself."""

    @property
    def function_ids(self) -> set[str]:
        return {name for names in self.functions.values() for name in names.values()}


class Address(NamedTuple):
    """Where the gate listens, on the loopback interface."""

    port: int
    token: bytes


@dataclass(kw_only=True)
class Repeat:
    """How a session in a copy differs from the user's own."""

    sequences: list[list[str]] | None = None
    """For each process, the tests to run in their order. None runs whatever pytest collects."""
    modules: list[str] | None = None
    """Collect only these."""
    wanted: Sequence[str] = ()
    """These count as selected, even if a plugin would leave them to another job."""
    wanted_anywhere: Sequence[str] = ()
    """So do these, but only if they were left out for their position among the other tests."""
    tolerant: bool = True
    """The command may name files and tests that this tree lacks."""
    forgives_tests: bool = False
    """A failed test does not fail the session, so that any other cause shows."""
    is_brief: bool = False
    """Tracebacks are not wanted, and take longer than most tests."""
    uses_xdist: bool = False
    random_seed: int | None = None
    """The one that pytest-randomly chose in the user's run."""
    pins: str = ""
    """As JSON, for the audit of where the project was imported from."""
    outputs_since: float = 0
    """When the user's run began. A file that it wrote must not be written again."""
    is_confined: bool = False
    """Even where its tests are in step with the tree."""
    traces: Changes | None = None
    """With these, it notes for each test all that it runs, and which of them it meets."""
    weighs_for: Address | None = None
    """The session runs only the tests that it is then asked for, without coverage."""
    asked_for: list[str] | None = None
    """Those are among these."""

    @property
    def tests(self) -> list[str] | None:
        """None where it may run any."""
        return self.asked_for if self.sequences is None else [test for sequence in self.sequences for test in sequence]


@dataclass(kw_only=True)
class Job:
    folder: str = ""
    """Holds the job, and a journal for each process."""
    tree: str
    packages: dict[str, str]
    """By the name under which it is imported, the place of each of the project's packages."""
    seed: int
    shard: tuple[int, int] = (1, 1)
    changes: Changes | None = None
    """None leaves the session unwatched."""
    repeat: Repeat | None = None
    code_files: frozenset[str] = frozenset()
    spec_files: frozenset[str] = frozenset()
    """With these two, the session counts the queries, requests and commands of the project's code."""
    changed_statements: dict[str, dict[int, str]] = field(default_factory=dict)
    """For each module, the lines whose runs it counts for each test, with the ids of their functions."""

    def save(self) -> str:
        """Returns the argument that makes pytest carry the job out."""
        Path(self.folder, "job").write_bytes(pickle.dumps(self))
        return f"{FLAG}={self.folder}"

    @staticmethod
    def load(folder: str) -> "Job":
        job: Job = pickle.loads(Path(folder, "job").read_bytes())
        return job

    def part_of(self, tests: Sequence[str]) -> list[str]:
        """This shard's, by whole modules."""
        return dealt_to(*self.shard, {test: module_of(test) for test in tests})

    def paths_for(self, file: str) -> Iterator[str]:
        """The places in the tree that a file may stand for: its own, or those of which it is an installed copy."""
        file, tree = file.replace(os.sep, "/"), self.tree.replace(os.sep, "/")
        if file.startswith(f"{tree}/"):
            yield file[len(tree) + 1 :]
        for name, place in self.packages.items():
            installed = "/" + name.replace(".", "/") + (".py" if place.endswith(".py") else "/")
            start = -1
            while (start := file.find(installed, start + 1)) >= 0:
                yield f"{place}/{file[start + len(installed) :]}".removesuffix("/")


def dealt_to(index: int, count: int, places: Mapping[T, Any]) -> list[T]:
    """Returns one shard's part. Places are dealt out in their order, so that every machine agrees."""
    mine = set(sorted(set(places.values()))[index - 1 :: count])
    return [one for one, place in places.items() if place in mine]
