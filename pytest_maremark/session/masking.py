"""Masks known secrets, which are the values that came from outside the project's own files.

No name tells whether a value is secret, so every value is masked that is long enough to be told from a word. It is also
found in another case, cut short, escaped for JSON or an address, and inside base64 or hex (`spellings.py`).
This guards what pytest printed. All other text is also held to the stricter rule of `record/public.py`.

A text may hold any piece of a secret, since pytest cuts long values short. So each spelling of each secret is indexed
by all its *windows*, which are its substrings of `SHORTEST_SECRET` characters. The search slides over a text, looks up
the window at each position, and follows a hit for as long as the text and the spelling agree.
"""

import functools
import hashlib
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

from .spellings import (
    DELIMITERS,
    LOGIN,
    MAY_BE_ENCODED,
    SHORTEST_SECRET,
    decodings_of,
    is_long_enough,
    parts_of,
    spellings_of,
)

_CUT = "..."
"""This stands where a text was cut short."""
_SHORTEST_PARTIAL_WORD = 12
"""A piece of a secret that is a plain word or number needs this many characters, if nothing says that it was cut."""
_MOST_CANDIDATES = 64
"""Only this many windows are tried at one position. A file of similar values would otherwise take quadratic time."""
_REMEMBERED_TEXTS = 1000
"""This many masked texts are cached, since the lines of one check follow each other, and repeat its id."""
_DIGEST_CHARACTERS = 10
"""A stand-in shows this much of the masked text's hash, so that different texts get different stand-ins."""

_PUBLIC_VARIABLES = re.compile(
    r"""
    PYTEST_(CURRENT_TEST|VERSION|XDIST_\w+) | MAREMARK_(PINS|CALLS|PADDING|OUT|AGAINST|TICKETS) | _ | (OLD)?PWD
    | CI_(COMMIT|MERGE_REQUEST|PIPELINE|PROJECT)_(?!.*TOKEN)\w+ | CI_JOB_(ID|NAME|NAME_SLUG|STAGE|STARTED_AT|URL)
    | GITHUB_(SHA|JOB|ACTOR|WORKFLOW|REPOSITORY|EVENT_NAME|RUN_\w+|(\w+_)?REF(_NAME)?)
    """,
    re.VERBOSE,
)
"""These are known to be public. They also change with each commit or job, which the id of a test must not."""
_TEST_NAME = re.compile(r"[^\s\[:]+\.\w+::[\w:]+")
"""This matches a test's id up to its parameters."""


class _Window(NamedTuple):
    """A position in one spelling of a secret."""

    spelling: str
    start: int
    label: str


class _Match(NamedTuple):
    """The part of a text that is to be masked. Matches sort by their start, and then by their end."""

    start: int
    end: int
    label: str


class Secrets:
    """A set of secret values. `mask(text)` returns the text with a stand-in for each of them."""

    def __init__(self, values: Iterable[tuple[str, str]], is_public: Callable[[str], bool] = lambda text: False):
        """Each of `values` is a label and a secret. A text for which `is_public` is true is never masked."""
        self._is_public = functools.cache(is_public)
        self._windows: dict[str, list[_Window]] = {}
        """The key is the characters with which the spelling goes on at that position."""
        self._spellings: set[str] = set()
        self.mask = functools.lru_cache(maxsize=_REMEMBERED_TEXTS)(self._mask)
        self.add(values)

    def add(self, values: Iterable[tuple[str, str]]) -> None:
        """Adds secrets, each with its label. A known secret keeps its label. Of several new labels, the last counts."""
        labels_by_spelling: dict[str, str] = {}
        for label, value in values:
            if _is_a_local_path(value):
                continue
            for part in parts_of(value):
                for spelling in spellings_of(part):
                    labels_by_spelling[_lowered(spelling)] = label
        for spelling in sorted(labels_by_spelling.keys() - self._spellings):
            self._index(spelling, labels_by_spelling[spelling])
        self._spellings.update(labels_by_spelling)
        self.mask.cache_clear()

    def _index(self, spelling: str, label: str) -> None:
        for start in range(len(spelling) - SHORTEST_SECRET + 1):
            characters = spelling[start : start + SHORTEST_SECRET]
            self._windows.setdefault(characters, []).append(_Window(spelling, start, label))

    def _mask(self, text: str) -> str:
        """Masks each secret, and the login of any address.

        If the text begins with a test's id, its path and name are the project's own, and stay. Its parameters are not.
        """
        name_match = _TEST_NAME.match(text)
        test_name = name_match[0] if name_match else ""
        is_an_id = bool(test_name) or text.startswith("[")
        rest = text.removeprefix(test_name)
        matches = sorted([*self._matches_in(rest), *self._encoded_matches_in(rest)])

        pieces = [test_name]
        masked_up_to = 0
        for start, end, label in matches:
            # A match that overlaps an earlier one disappears into that one's stand-in.
            if start >= masked_up_to:
                pieces.append(rest[masked_up_to:start])
                pieces.append(_stand_in_for(rest[start:end], label, is_an_id=is_an_id))
            masked_up_to = max(masked_up_to, end)
        pieces.append(rest[masked_up_to:])
        return LOGIN.sub("<login>", "".join(pieces))

    def _encoded_matches_in(self, text: str) -> Iterator[_Match]:
        """Yields each stretch of base64 or hex that holds a secret.

        The whole stretch is masked, since the letters at each end of a secret also hold bits of what stands beside it.
        """
        for encoded in MAY_BE_ENCODED.finditer(text):
            for decoded in decodings_of(encoded[0]):
                first_match = next(self._matches_in(decoded, is_decoded=True), None)
                if first_match is not None:
                    yield _Match(encoded.start(), encoded.end(), first_match.label)
                    break

    def _matches_in(self, text: str, *, is_decoded: bool = False) -> Iterator[_Match]:
        """Yields the secrets and the pieces of secrets in a text, from left to right, and without overlaps."""
        text = _lowered(text)
        position = 0
        while position <= len(text) - SHORTEST_SECRET:
            windows = self._windows.get(text[position : position + SHORTEST_SECRET])
            match = self._longest_match_at(text, position, windows, is_decoded=is_decoded) if windows else None
            if match is None:
                position += 1
            else:
                yield match
                position = match.end

    def _longest_match_at(self, text: str, position: int, windows: list[_Window], *, is_decoded: bool) -> _Match | None:
        """Follows each window that fits at the position, and returns the longest match that is worth masking."""
        matches = []
        for spelling, start, label in windows[:_MOST_CANDIDATES]:
            began_earlier = start > 0 and position > 0 and text[position - 1] == spelling[start - 1]
            if began_earlier:
                continue  # This is the rest of a longer match, which was found to be harmless.
            piece = _common_prefix(spelling[start:], text[position : position + len(spelling)])
            end = position + len(piece)
            may_be_cut = is_decoded or text.endswith(_CUT, 0, position) or text.startswith(_CUT, end)
            is_worth_masking = piece == spelling or may_be_cut or _gives_away(piece, spelling)
            if is_worth_masking and not (self._is_public(spelling) or self._is_public(piece)):
                matches.append(_Match(position, end, label))
        return max(matches, default=None)


def _gives_away(piece: str, spelling: str) -> bool:
    """Returns whether a piece of a secret must be masked even where nothing says that the text was cut.

    A short piece may be a word by chance, and a piece of an address may belong to any address.
    """
    return not DELIMITERS.search(spelling) and is_long_enough(piece, _SHORTEST_PARTIAL_WORD)


def _is_a_local_path(value: str) -> bool:
    """Returns whether a value is a path on this machine, or a list of paths, as `PATH` is. Those are no secrets."""
    if re.search("[?=@]", value):
        return False
    for path in value.split(os.pathsep):
        if path.startswith(os.sep):
            top_folder = path.split(os.sep)[1]
            if top_folder and os.path.exists(os.sep + top_folder):
                return True
    return os.path.isabs(value) and os.path.exists(value)


def _lowered(text: str) -> str:
    """Returns the text in lower case, with each letter at its old index. Only the dotted capital I would become two."""
    return text.replace("\u0130", "i").lower()


def _common_prefix(first: str, second: str) -> str:
    for index, (first_letter, second_letter) in enumerate(zip(first, second, strict=False)):
        if first_letter != second_letter:
            return first[:index]
    return first[: len(second)]


def _stand_in_for(text: str, label: str, *, is_an_id: bool) -> str:
    """Returns what is shown in place of a secret text.

    The label alone will do only for the whole value of a variable. Otherwise a hash is added, since two ids must not
    become one, and two parts of a value must not look alike.
    """
    is_the_whole_variable = label.startswith("$") and text == os.environ.get(label[1:])
    if is_the_whole_variable and not is_an_id:
        return f"<{label}>"
    digest = hashlib.sha256(text.encode(errors="replace")).hexdigest()
    return f"<{label} {digest[:_DIGEST_CHARACTERS]}>"


def variables_of(environment: Mapping[str, str]) -> list[tuple[str, str]]:
    """Returns the label `$NAME` and the value of each variable that may be secret, sorted by the label."""
    return sorted((f"${name}", value) for name, value in environment.items() if not _PUBLIC_VARIABLES.fullmatch(name))


_INHERITED_VARIABLES = set() if "PYTEST_XDIST_WORKER" in os.environ else set(variables_of(os.environ))
"""The variables that this process began with, which the gate knows already.

A worker of pytest-xdist also inherits what a conftest.py has set, so it treats all of its variables as new.
"""


def own_variables() -> dict[str, str]:
    """Returns the variables that this process has put into its own environment."""
    variables = {}
    for label, value in variables_of(os.environ):
        if (label, value) not in _INHERITED_VARIABLES:
            variables[label.removeprefix("$")] = value
    return variables


def masked(text: str) -> str:
    """Masks the variables that this process has set. The process that writes the record knows all other secrets."""
    variables = tuple(variables_of(own_variables()))
    if not variables:
        return text
    return _secrets_among(variables).mask(text)


@functools.lru_cache(maxsize=1)
def _secrets_among(values: tuple[tuple[str, str], ...]) -> Secrets:
    """Returns an index of the values, which is built again only when they change."""
    return Secrets(values)
