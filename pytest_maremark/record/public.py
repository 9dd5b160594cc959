"""The rule for values: a text from a test's data is shown only if it is known to be public.

A text is public if it stands in a tracked file, plain pytest printed it, or the gate made it up. Code that knows of
such a text says so with `PublicText.add`. `storing.py` passes every message through `PublicText.shown`, so code that
forgets to say so hides too much, and never too little.

A message mixes values with prose, and is read in two ways. What stands in quotes is a value, and must be public as a
whole. The rest is judged word by word, and there the words of `vocabulary.py` count too.
"""

import ast
import builtins
import functools
import re
import types
import warnings
from collections import defaultdict

from . import vocabulary
from .corpus import WORD, Corpus

LITERAL = re.compile(r"""(?<!\w)b?(?:'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*")(?!\w)""")
_STAND_IN = re.compile(r"<(?:\$\w+|[^\s<>]+[ ][0-9a-f]{10}|login|temporary)>")
"""What stands in place of a known secret, or of the temporary folder."""
_PART_OF_A_MESSAGE = re.compile(
    rf"""(?P<literal>{LITERAL.pattern})
    | {_STAND_IN.pattern}
    | (?P<token>[^\W_][^\s'"/<=(\[{{]*(?<=[^\W_]))  # one folder of a path, or one side of `name=value`
    """,
    re.VERBOSE,
)
_CUT = "..."
_MEASURE = re.compile(r"\d+\.\d+(?:e[-+]?\d+)?|\d{1,3}(?:,\d{3})+|\d{1,7}:\d{1,7}")
"""A float, a count as we write it, or a slice."""
_EXCEPTION = re.compile(r"(?:[A-Z]+[a-z]*)+(?:Error|Exception|Warning)")
_HUMP = re.compile(r"[A-Z][a-z]{2,}")
_MOST_DIGITS = 7
"""Counts, sizes and line numbers have no more. A longer number may be that of a card or an account."""
_MOST_UNKNOWN_LETTERS = 2
"""As in the alias `T3` of a query."""
_MOST_MARKS = 3
"""A text of so few different marks and no letters is a separator or a filler."""
_LONGEST_UNIT = 200
"""Of a repeated text. Looking for a longer one would take quadratic time."""
_NAMES_OF_TYPES = {*dir(builtins), *dir(types), "function", "generator", "coroutine", "module", "method"}
"""Python's own messages quote these."""


class PublicText:
    def __init__(self, tracked: Corpus | None = None) -> None:
        self._tracked = tracked or Corpus()
        self._added = Corpus()
        self._whole: set[str] = set()
        """All that was added. A message that is one of these needs no reading."""
        self._library_files: set[str] = set()
        self._is_a_common_word = functools.cache(Corpus(vocabulary.common_words).holds)
        self._hidden: dict[tuple[str, int], dict[str, int]] = defaultdict(dict)
        """By type and length, each hidden text with its number."""

    def add(self, *texts: str) -> None:
        """Takes texts that plain pytest printed, that the gate made up, or that a commit's files hold."""
        for text in texts:
            if text not in self._whole:
                self._whole.add(text)
                self._added.add(text)

    def holds(self, text: str) -> bool:
        """Whether this value is public, or only repeats one that is."""
        if not WORD.search(text) and len(set(text)) <= _MOST_MARKS:
            return True
        if self._stands(text):
            return True
        if _CUT in text:
            return all(self._stands(part, is_cut=True) or self.holds(part) for part in text.split(_CUT))
        unit = _repeated_unit(text)
        return unit != text and self.holds(unit)

    def shown(self, message: str) -> str:
        """Returns it with a type and a length in place of each text that is not public."""
        if message in self._whole:
            return message
        for path in vocabulary.library_files_in(message) - self._library_files:
            self._library_files.add(path)  # a traceback quotes its lines and its messages
            self._added.add_later(functools.partial(vocabulary.library_source, path))
        return _PART_OF_A_MESSAGE.sub(self._shown_part, message)

    def _stands(self, text: str, *, is_cut: bool = False) -> bool:
        for spelling in {text, repr(text)[1:-1]}:
            if self._added.holds(spelling, is_cut=is_cut) or self._tracked.holds(spelling, is_cut=is_cut):
                return True
        return False

    def _shown_part(self, found: re.Match[str]) -> str:
        if found["literal"] and not self._is_a_public_literal(found[0]):
            return self._stand_in_for(value_of(found[0]), "bytes" if found[0].startswith("b") else "str")
        if found["token"] and not self._is_a_public_token(found[0]):
            ending = _CUT if found.string.startswith(_CUT, found.end()) else ""
            return self._stand_in_for(found[0] + ending, "number" if found[0].isdecimal() else "str")
        return found[0]

    def _is_a_public_literal(self, literal: str) -> bool:
        value = value_of(literal)
        if value in _NAMES_OF_TYPES or self._stands(literal.removeprefix("b")[1:-1]):
            return True
        return all(map(self.holds, _STAND_IN.split(value)))

    def _is_a_public_token(self, token: str) -> bool:
        if _MEASURE.fullmatch(token):
            return True
        # Any large project holds every short number, so only the whole token can vouch for its digits.
        words = WORD.findall(token)
        digits = "".join(word for word in words if word.isdecimal())
        unknown = "".join(word for word in words if not word.isdecimal() and not self._is_a_known_word(word))
        return (len(digits) <= _MOST_DIGITS and len(unknown) <= _MOST_UNKNOWN_LETTERS) or self.holds(token)

    def _is_a_known_word(self, word: str) -> bool:
        if self._is_a_common_word(word) or self._stands(word) or _EXCEPTION.fullmatch(word):
            return True
        humps = _HUMP.findall(word)  # as in `DoesNotExist`
        return "".join(humps) == word and all(map(self._is_a_common_word, humps))

    def _stand_in_for(self, text: str, kind: str) -> str:
        """Texts that differ get stand-ins that differ, since verdicts compare the messages of the two trees."""
        length = len(text.replace(_CUT, ""))
        alike = self._hidden[kind, length]
        number = alike.setdefault(text, len(alike) + 1)
        name = kind if number == 1 else f"{kind} #{number}"
        return f"<{name} of length {length}{' or more' if _CUT in text else ''}>"


def value_of(literal: str) -> str:
    """Bytes are read as Latin-1."""
    try:
        with warnings.catch_warnings(action="ignore"):  # prose in quotes may have a backslash that escapes nothing
            value: str | bytes = ast.literal_eval(literal)
    except (SyntaxError, ValueError):
        return literal.removeprefix("b")[1:-1]
    return value.decode("latin-1") if isinstance(value, bytes) else value


def _repeated_unit(text: str) -> str:
    """Returns the shortest text of which this is two or more repeats, or else the text itself."""
    for length in range(1, min(len(text) // 2, _LONGEST_UNIT) + 1):
        if text[length:] == text[:-length]:
            return text[:length]
    return text
