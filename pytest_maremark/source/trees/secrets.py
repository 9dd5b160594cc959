"""Where a run's public text lies, which is in the project's own files, and where its secrets may lie.

That is in its environment, its command line, and the files that git ignores.
"""

import contextlib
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

_MAX_FILE_BYTES = 2**16
_MAX_FILES_IN_A_FOLDER = 100
_MAX_VALUES_IN_A_FILE = 1000
"""A file with more holds data, and no settings."""
_MAX_VALUES = 20_000
_MAX_PUBLIC_FILE_BYTES = 2**20
# What tools write holds the words of earlier failures, and would have them masked.
_WRITTEN_BY_A_TOOL = re.compile(
    r"(.*/)?(node_modules|htmlcov|build|dist|target|\.idea|[^/]*\.egg-info)/.*|.*\.(log|out|html|css|js|map|c|md|rst)"
)
_REPORT = re.compile(r"<(testsuite|coverage)|\"machine_info\"|^=+ test session starts", re.MULTILINE)
_VALUE = re.compile(
    r"""
    "([^"\n]*)" | '([^'\n]*)'                                          # in quotes
    | >([^<>\n]+)</                                                   # in XML
    | (?:^[ \t-]*(?:export[ ])?[\w.-]+[ ]*[=:]|\bpassword)[ ]*([^\s"'].*)  # after its name
    | ^(\S+)$                                                         # alone on a line
    """,
    re.MULTILINE | re.VERBOSE,
)


def censor_for(root: Path, arguments: Sequence[str]) -> Censor:
    """What the project's own files hold is no secret: whoever can read a record can read those."""
    tracked = Corpus(lambda: texts_of(root, _own_files(root)))
    words = [*shlex.split(os.environ.get("PYTEST_ADDOPTS", "")), *arguments]
    given = [
        (option[0].partition("=")[0] if option[0].startswith("--") else option[0][:2], value)
        for option, values in options_in(words)
        for value in values
        if not option[0].startswith(("-k", "--deselect", "--ignore")) and not os.path.exists(value.partition("::")[0])
    ]
    variables = (one for one in variables_of(os.environ) if one[0] not in ("$PYTEST_ADDOPTS", "$MAREMARK_ARGUMENTS"))
    secrets = Secrets([*itertools.islice(_ignored_values(root), _MAX_VALUES), *given, *variables], tracked.holds)
    public = PublicText(tracked)
    for option, values in options_in(words):
        if not values:  # our own messages quote such options, as with the pins of `--maremark-with`
            public.add(*map(without_logins, option))
    added: dict[str, str] = {}

    def add_variables(environment: Mapping[str, str]) -> None:
        if not environment.items() <= added.items():
            added.update(environment)
            secrets.add(variables_of(environment))

    return Censor(
        mask=secrets.mask,
        is_public=functools.partial(_is_a_public_argument, tracked),
        public=public,
        add_variables=add_variables,
    )


def _own_files(root: Path) -> list[str]:
    """A new module is part of the patch before it is added to git."""
    try:
        modules = [path for path in git.files(root) if path.endswith(".py")]
        return list(dict.fromkeys(git.tracked(root) + modules))
    except (git.GitError, git.NoGit):
        return []


def texts_of(root: Path, paths: Iterable[str]) -> Iterator[str]:
    """Yields each path, and the text of its file. Git tracks a link, and not the file that it leads to."""
    for path in paths:
        yield path
        file = root / path
        if file.is_symlink() or not file.is_file() or file.stat().st_size > _MAX_PUBLIC_FILE_BYTES:
            continue
        data = file.read_bytes()
        if b"\0" not in data:
            text = data.decode(errors="replace")
            yield without_logins(text) if "://" in text else text


def _is_a_public_argument(tracked: Corpus, text: str) -> bool:
    """Or each of its parts, as with `key=value`."""
    parts = (part for part in re.split(r"[=,\s]", text) if not re.fullmatch(r"[\d.]{0,5}|python3?", part))
    return os.path.exists(text) or all(map(tracked.holds, parts))


def _ignored_values(root: Path) -> Iterator[tuple[str, str]]:
    entries: list[str] = []
    with contextlib.suppress(git.GitError, git.NoGit):
        entries = git.ignored(root)
    files = (file for entry in entries for file in itertools.islice(files_under(root, entry), _MAX_FILES_IN_A_FOLDER))
    # Settings are short, so those come first.
    for size, file in sorted((file.stat().st_size, file) for file in files if file.is_file()):
        path = file.relative_to(root).as_posix()
        if size <= _MAX_FILE_BYTES and not _WRITTEN_BY_A_TOOL.fullmatch(path):
            text = file.read_text(encoding="utf-8-sig", errors="replace")
            values = dict.fromkeys("".join(found).strip() for found in _VALUE.findall(text))
            if "\0" not in text and not _REPORT.search(text) and len(values) <= _MAX_VALUES_IN_A_FILE:
                yield from ((path, value) for value in values)
