"""The rule for values: a text from a test's data is shown only if it is known to be public.

A text is public if it stands in a tracked file, plain pytest printed it, or the gate made it up. Code that knows of
such a text says so with `PublicText.add`. `storing.py` passes every message through `PublicText.shown`, so code that
forgets to say so hides too much, and never too little.

A message mixes values with prose, and is read in two ways. What stands in quotes is a *literal*, and must be public as
a whole. The rest falls into *tokens*, which are judged word by word, and there the words of `vocabulary.py` count too.
Whatever is not public gives way to a *stand-in*, such as `<str of length 20>`.
"""

import ast
import builtins
import functools
import keyword
import re
import types
import warnings
from collections import defaultdict

from . import vocabulary
from .corpus import WORD, Corpus

LITERAL = re.compile(r"""(?<!\w)b?(?:'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*")(?!\w)""")
"""A text or bytes in quotes, on one line. An apostrophe within a word neither opens nor closes one."""

_MASK = re.compile(r"<(?:\$\w+|[^\s<>]+[ ][0-9a-f]{10}|login|temporary)>")
"""What has already been put in place of a known secret, or of the temporary folder."""

_PART_OF_A_MESSAGE = re.compile(
    rf"""(?P<literal>{LITERAL.pattern})
    | {_MASK.pattern}
    | (?P<token>[^\W_][^\s'"/<=(\[{{]*(?<=[^\W_]))  # one folder of a path, or one side of `name=value`
    """,
    re.VERBOSE,
)
"""A literal, a mask or a token. A mask is matched only so that its words are not taken for tokens."""

_ELLIPSIS = "..."
"""This marks the place at which a long value was cut."""

_MEASURE = re.compile(r"\d+\.\d+(?:e[-+]?\d+)?|\d{1,3}(?:,\d{3})+|\d{1,7}:\d{1,7}")
"""A float, a count as we write it, or a slice. These are always shown."""

_EXCEPTION_NAME = re.compile(r"(?:[A-Z]+[a-z]*)+(?:Error|Exception|Warning)")

_CAPITALIZED_WORD = re.compile(r"[A-Z][a-z]{2,}")
"""One of the words of a name such as `DoesNotExist`."""

_MAX_DIGITS = 7
"""Counts, sizes and line numbers have no more digits. A longer number may be that of a card or an account."""

_MAX_UNKNOWN_CHARACTERS = 2
"""A token may have this many characters in words that nothing vouches for, as the alias `T3` in a query has."""

_MAX_DIFFERENT_MARKS = 3
"""A text with no letters or digits, and with no more different characters than this, is a separator or a filler."""

_MAX_UNIT_LENGTH = 200
"""A repeated unit is sought up to this many characters. Looking for one of any length would take quadratic time."""

_NAMES_OF_TYPES = {
    *dir(builtins),
    *dir(types),
    "function",
    "generator",
    "coroutine",
    "module",
    "method",
    "dict_keys",
    "dict_values",
    "dict_items",
}
"""Python's own messages put these names in quotes."""

COMMON_WORDS = Corpus(vocabulary.common_words)
"""These are the same in every run, so a process reads them at most once."""


class PublicText:
    """Knows which texts are public in one run, and hides all others in messages."""

    def __init__(self, tracked: Corpus | None = None) -> None:
        self._tracked = tracked or Corpus()
        self._added = Corpus()
        self._added_whole: set[str] = set()
        """Each text that was added. A message that is one of these needs no reading."""
        self._added_library_files: set[str] = set()
        self._is_a_common_word = functools.cache(COMMON_WORDS.holds)
        self._numbers_of_hidden_texts: dict[tuple[str, int], dict[str, int]] = defaultdict(dict)
        """For each type and length, the texts that were hidden, each with the number in its stand-in."""

    def add(self, *texts: str) -> None:
        """Makes texts public that plain pytest printed, that the gate made up, or that a commit's files hold."""
        for text in texts:
            if text not in self._added_whole:
                self._added_whole.add(text)
                self._added.add(text)

    def holds(self, text: str) -> bool:
        """Returns whether a value is public. That includes pieces cut from public texts, and repeats of one."""
        is_a_filler = not WORD.search(text) and len(set(text)) <= _MAX_DIFFERENT_MARKS
        if is_a_filler or self._is_in_a_corpus(text):
            return True
        if _ELLIPSIS in text:
            pieces = text.split(_ELLIPSIS)
            return all(self._is_in_a_corpus(piece, is_cut=True) or self.holds(piece) for piece in pieces)
        unit = _repeated_unit(text)
        return unit != text and self.holds(unit)

    def is_a_name_of_python(self, word: str) -> bool:
        """Returns whether the word is a keyword, or names a built-in thing or an exception."""
        return keyword.iskeyword(word) or word in _NAMES_OF_TYPES or bool(_EXCEPTION_NAME.fullmatch(word))

    def shown(self, message: str) -> str:
        """Returns the message with a type and a length in place of each text that is not public."""
        if message in self._added_whole:
            return message
        self._add_library_files_named_in(message)
        return _PART_OF_A_MESSAGE.sub(self._shown_part, message)

    def _add_library_files_named_in(self, message: str) -> None:
        """Makes the source of each library file in a traceback public, since it quotes their lines and messages."""
        for path in vocabulary.library_files_in(message) - self._added_library_files:
            self._added_library_files.add(path)
            self._added.add_later(functools.partial(vocabulary.library_source, path))

    def _is_in_a_corpus(self, text: str, *, is_cut: bool = False) -> bool:
        """Returns whether the added texts or the tracked files hold this text, as it is or with Python's escapes."""
        escaped = repr(text)[1:-1]
        for spelling in {text, escaped}:
            if self._added.holds(spelling, is_cut=is_cut) or self._tracked.holds(spelling, is_cut=is_cut):
                return True
        return False

    def _shown_part(self, match: re.Match[str]) -> str:
        """Returns one match of `_PART_OF_A_MESSAGE` as it is, or else its stand-in."""
        part = match[0]
        if match["literal"] and not self._is_a_public_literal(part):
            type_name = "bytes" if part.startswith("b") else "str"
            return self._stand_in_for(value_of(part), type_name)
        if match["token"] and not self._is_a_public_token(part):
            type_name = "number" if part.isdecimal() else "str"
            was_cut = match.string.startswith(_ELLIPSIS, match.end())
            return self._stand_in_for(part + _ELLIPSIS if was_cut else part, type_name)
        return part

    def _is_a_public_literal(self, literal: str) -> bool:
        value = value_of(literal)
        if value in _NAMES_OF_TYPES or self._is_in_a_corpus(_between_the_quotes(literal)):
            return True
        return all(self.holds(piece) for piece in _MASK.split(value))

    def _is_a_public_token(self, token: str) -> bool:
        if _MEASURE.fullmatch(token):
            return True
        digits = 0
        unknown_characters = 0
        for word in WORD.findall(token):
            if word.isdecimal():
                # Any large project holds every short number, so only the whole token can vouch for its digits.
                digits += len(word)
            elif not self._is_a_known_word(word):
                unknown_characters += len(word)
        is_harmless = digits <= _MAX_DIGITS and unknown_characters <= _MAX_UNKNOWN_CHARACTERS
        return is_harmless or self.holds(token)

    def _is_a_known_word(self, word: str) -> bool:
        """Returns whether a word is common or public, names an exception, or joins common words in camel case."""
        if self._is_a_common_word(word) or self._is_in_a_corpus(word) or _EXCEPTION_NAME.fullmatch(word):
            return True
        inner_words = _CAPITALIZED_WORD.findall(word)
        is_camel_case = "".join(inner_words) == word
        return is_camel_case and all(self._is_a_common_word(inner_word) for inner_word in inner_words)

    def _stand_in_for(self, text: str, type_name: str) -> str:
        """Returns what is shown in place of a hidden text, such as `<str of length 18>` or `<str #2 of length 18>`.

        Texts that differ get stand-ins that differ, since verdicts compare the messages of the two trees.
        """
        length = len(text.replace(_ELLIPSIS, ""))
        numbers = self._numbers_of_hidden_texts[type_name, length]
        number = numbers.setdefault(text, len(numbers) + 1)
        label = type_name if number == 1 else f"{type_name} #{number}"
        or_more = " or more" if _ELLIPSIS in text else ""
        return f"<{label} of length {length}{or_more}>"


def value_of(literal: str) -> str:
    """Returns the text that a match of `LITERAL` stands for. Bytes are read as Latin-1."""
    try:
        with warnings.catch_warnings(action="ignore"):  # Prose in quotes may have a backslash that escapes nothing.
            value: str | bytes = ast.literal_eval(literal)
    except (SyntaxError, ValueError):
        return _between_the_quotes(literal)
    return value.decode("latin-1") if isinstance(value, bytes) else value


def _between_the_quotes(literal: str) -> str:
    return literal.removeprefix("b")[1:-1]


def _repeated_unit(text: str) -> str:
    """Returns the shortest text of which this is two or more repeats, or else the text itself.

    The last repeat may be cut short.
    """
    max_length = min(len(text) // 2, _MAX_UNIT_LENGTH)
    for length in range(1, max_length + 1):
        if text[length:] == text[:-length]:  # Shifted by one unit, the text matches itself.
            return text[:length]
    return text
