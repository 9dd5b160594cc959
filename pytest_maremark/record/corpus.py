"""A large body of text that can be asked whether a short text stands in it.

A value rarely looks exactly as it does in the source that defines it, so the search ignores case, layout, and the
quotes and backslashes between the lines of a literal. The short text is cut into fragments at those gaps, and a regular
expression looks for the fragments in a row.

Each such search scans the whole body. After many of them, the corpus lists its words once, and that index then answers
most questions without a scan.
"""

import re
from collections.abc import Callable, Iterable

WORD = re.compile(r"[^\W_]+")
"""A run of letters and digits. An underscore parts words, since tools such as Django join names with it."""

_GAP = r"""[\s"'\\]+"""
"""This matches what may differ between a literal and its value: the layout, and the quotes around each line."""

_ESCAPED_SPACE = re.compile(r"\\[nrt]")

_SCANS_BEFORE_AN_INDEX = 50
"""Listing all words takes about as long as this many scans, and most runs ask only a few questions."""


class Corpus:
    """A searchable body of texts. It is given functions that read them, and calls none before it is first asked."""

    def __init__(self, read: Callable[[], Iterable[str]] = tuple) -> None:
        self._pending_readers = [read]
        self._bodies: list[str] = []
        """The normalized texts. They are not joined, since one wide character would make all of them wide."""
        self._word_index: set[str] | None = None
        self._scans = 0

    def add_later(self, read: Callable[[], Iterable[str]]) -> None:
        """Adds the texts that `read` returns. It is called when the corpus is next asked."""
        self._pending_readers.append(read)

    def add(self, text: str) -> None:
        self.add_later(lambda: [text])

    def holds(self, text: str, *, is_cut: bool = False) -> bool:
        """Returns whether the text stands in the corpus, whatever its case and layout.

        It must not begin or end in the middle of a word there, unless `is_cut` says that it was cut from a longer text.
        """
        fragments = re.sub(_GAP, " ", _normalized(text)).split()
        if not fragments:
            return True
        self._read_pending()
        if not is_cut and self._word_index is not None:
            words = WORD.findall(" ".join(fragments))
            if not self._word_index.issuperset(words):
                return False
            if len(fragments) == 1 and fragments[0] in self._word_index:
                return True
        return self._scan_for(fragments, is_cut=is_cut)

    def build_index(self) -> None:
        """Lists the words, unless that is done. It changes no answer, and happens by itself after many scans."""
        if self._word_index is not None:
            return
        self._read_pending()
        word_index = set()
        for body in self._bodies:
            word_index.update(WORD.findall(body))
        self._word_index = word_index

    def _read_pending(self) -> None:
        texts: list[str] = []
        for read in self._pending_readers:
            texts += read()
        self._pending_readers.clear()
        for text in texts:
            body = _normalized(text)
            self._bodies.append(body)
            if self._word_index is not None:
                self._word_index.update(WORD.findall(body))

    def _scan_for(self, fragments: list[str], *, is_cut: bool) -> bool:
        self._scans += 1
        if self._scans == _SCANS_BEFORE_AN_INDEX:
            self.build_index()
        pattern = _pattern_for(fragments, is_cut=is_cut)
        # A plain search for one fragment is quick, and rules most bodies out.
        longest = max(fragments, key=len)
        return any(longest in body and pattern.search(body) for body in self._bodies)


def _normalized(text: str) -> str:
    """Returns the text in lower case, with a space in place of each escape sequence that stands for white space."""
    return _ESCAPED_SPACE.sub(" ", text).lower()


def _pattern_for(fragments: list[str], *, is_cut: bool) -> re.Pattern[str]:
    """Returns a pattern for the fragments with any gap between them. Unless `is_cut`, it matches only whole words."""
    patterns = [re.escape(fragment) for fragment in fragments]
    if not is_cut:
        first_character = fragments[0][0]
        last_character = fragments[-1][-1]
        if first_character.isalnum():
            # A pattern that begins with plain text is searched many times faster. So the check that no letter or digit
            # comes before the first fragment stands after that fragment, and looks back across it.
            patterns[0] += rf"(?<![^\W_]{patterns[0]})"
        if last_character.isalnum():
            patterns[-1] += r"(?![^\W_])"
    return re.compile(_GAP.join(patterns))
