"""Gathers the text that a run's records may show, and the values that they must mask.

The text of the project's own files is public, since whoever can read a record can read those. Secrets may lie in the
environment, in the command line, and in the files that git ignores, such as `.env`. Every value from those three
places is a candidate, and `Secrets` masks it unless the project's own files hold it too.

The result is a *censor* (`record/storing.py`), through which each line passes before it is written to a record.
"""

import functools
import itertools
import os
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from pytest_maremark.record.corpus import Corpus
from pytest_maremark.record.public import PublicText
from pytest_maremark.record.storing import Censor, options_in
from pytest_maremark.record.text import without_logins
from pytest_maremark.session.masking import Secrets, variables_of

from . import git
from .ignored import files_under

# Settings are short, so a larger ignored file is not searched for secrets.
_MAX_IGNORED_FILE_BYTES = 2**16

# An ignored folder may be huge, so only this many of its files are looked at.
_MAX_FILES_IN_A_FOLDER = 100

# A file with more values than this holds data, and no settings.
_MAX_VALUES_IN_A_FILE = 1000

# All ignored files together give at most this many values, which bounds the work of masking them.
_MAX_IGNORED_VALUES = 20_000

# A larger file of the project is not read, so its text does not count as public.
_MAX_PUBLIC_FILE_BYTES = 2**20

# What tools write holds the words of earlier failures, which would be masked if they were taken for secrets.
# Such a file is known by its path, or by its text.
_PATH_OF_A_TOOLS_OUTPUT = re.compile(
    r"(.*/)?(node_modules|htmlcov|build|dist|target|\.idea|[^/]*\.egg-info)/.*|.*\.(log|out|html|css|js|map|c|md|rst)"
)
_TEXT_OF_A_REPORT = re.compile(r"<(testsuite|coverage)|\"machine_info\"|^=+ test session starts", re.MULTILINE)

# This finds the values in a file of settings, whatever its format. Each match fills exactly one group.
_VALUE = re.compile(
    r"""
    "([^"\n]*)" | '([^'\n]*)'                                              # in quotes
    | >([^<>\n]+)</                                                        # in XML
    | (?:^[ \t-]*(?:export[ ])?[\w.-]+[ ]*[=:]|\bpassword)[ ]*([^\s"'].*)  # after its name
    | ^(\S+)$                                                              # alone on a line
    """,
    re.MULTILINE | re.VERBOSE,
)

# The values of these options are the names of tests and files.
_OPTIONS_THAT_SELECT_TESTS = ("-k", "--deselect", "--ignore")

# These variables hold a command line, whose words are judged one by one.
_VARIABLES_WITH_ARGUMENTS = ("$PYTEST_ADDOPTS", "$MAREMARK_ARGUMENTS")

# A short number or the name of the interpreter gives nothing away.
_HARMLESS_WORD = re.compile(r"[\d.]{0,5}|python3?")

Candidate = tuple[str, str]
"""Where a possible secret comes from (an option, a variable or a file), and its value."""


def censor_for(root: Path, arguments: Sequence[str]) -> Censor:
    """Returns the censor for a run of pytest with these arguments, in the checkout at `root`."""
    project_text = Corpus(lambda: texts_of(root, _project_files(root)))
    words = [*shlex.split(os.environ.get("PYTEST_ADDOPTS", "")), *arguments]

    from_options = list(_values_of_options(words))
    from_variables = [
        (name, value) for name, value in variables_of(os.environ) if name not in _VARIABLES_WITH_ARGUMENTS
    ]
    from_files = itertools.islice(_values_in_ignored_files(root), _MAX_IGNORED_VALUES)
    secrets = Secrets([*from_files, *from_options, *from_variables], project_text.holds)

    # Our own messages quote options that have no secret value, such as `--maremark-with` and its dependency pins.
    public = PublicText(project_text)
    for option_words, possible_secrets in options_in(words):
        if not possible_secrets:
            public.add(*map(without_logins, option_words))

    added_variables: dict[str, str] = {}

    def add_variables(environment: Mapping[str, str]) -> None:
        has_nothing_new = environment.items() <= added_variables.items()
        if not has_nothing_new:
            added_variables.update(environment)
            secrets.add(variables_of(environment))

    return Censor(
        mask=secrets.mask,
        is_public=functools.partial(_is_a_public_argument, project_text),
        public=public,
        add_variables=add_variables,
    )


def _project_files(root: Path) -> list[str]:
    """Returns the tracked files and the untracked modules. A new module is part of the patch before git tracks it."""
    try:
        modules = [path for path in git.files(root) if path.endswith(".py")]
        return list(dict.fromkeys(git.tracked(root) + modules))
    except (git.GitError, git.NoGit):
        return []


def texts_of(root: Path, paths: Iterable[str]) -> Iterator[str]:
    """Yields the public texts of these files: each path, and then its content unless that is large or binary.

    Git tracks a link and not the file that it leads to, so a link gives only its path.
    """
    for path in paths:
        yield path
        file = root / path
        if file.is_symlink() or not file.is_file() or file.stat().st_size > _MAX_PUBLIC_FILE_BYTES:
            continue
        content = file.read_bytes()
        if b"\0" not in content:
            text = content.decode(errors="replace")
            yield without_logins(text) if "://" in text else text


def _is_a_public_argument(project_text: Corpus, argument: str) -> bool:
    """Returns whether an argument is an existing path, or each of its parts is public, as those of `key=value`."""
    if os.path.exists(argument):
        return True
    parts = re.split(r"[=,\s]", argument)
    return all(_HARMLESS_WORD.fullmatch(part) or project_text.holds(part) for part in parts)


def _values_of_options(words: Sequence[str]) -> Iterator[Candidate]:
    """Yields the values on a command line that may be secret. A path or a test's id is none."""
    for option_words, values in options_in(words):
        first_word = option_words[0]
        if first_word.startswith(_OPTIONS_THAT_SELECT_TESTS):
            continue
        # The value may be attached to the option, as in `--token=VALUE` or `-tVALUE`.
        option = first_word.partition("=")[0] if first_word.startswith("--") else first_word[:2]
        for value in values:
            path = value.partition("::")[0]
            if not os.path.exists(path):
                yield option, value


def _values_in_ignored_files(root: Path) -> Iterator[Candidate]:
    """Yields the values in the ignored files that may hold settings. Settings are short, so small files come first."""
    for size, file in sorted(_ignored_files_with_sizes(root)):
        path = file.relative_to(root).as_posix()
        if size > _MAX_IGNORED_FILE_BYTES or _PATH_OF_A_TOOLS_OUTPUT.fullmatch(path):
            continue
        text = file.read_text(encoding="utf-8-sig", errors="replace")
        if "\0" in text or _TEXT_OF_A_REPORT.search(text):
            continue
        values = dict.fromkeys("".join(groups).strip() for groups in _VALUE.findall(text))
        if len(values) <= _MAX_VALUES_IN_A_FILE:
            for value in values:
                yield path, value


def _ignored_files_with_sizes(root: Path) -> Iterator[tuple[int, Path]]:
    try:
        ignored_paths = git.ignored(root)
    except (git.GitError, git.NoGit):
        return
    for ignored_path in ignored_paths:
        for file in itertools.islice(files_under(root, ignored_path), _MAX_FILES_IN_A_FOLDER):
            if file.is_file():
                yield file.stat().st_size, file
