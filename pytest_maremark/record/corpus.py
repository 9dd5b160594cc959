"""A large body of text that can be asked whether a short text stands in it."""

import re
from collections.abc import Callable, Iterable

WORD = re.compile(r"[^\W_]+")
"""An underscore parts words, since tools join names with it, as Django does in `shop_order`."""
_GAP = r"""[\s"'\\]+"""
"""What may differ between a literal and its value: the layout, and the quotes around each line."""
_SCANS_BEFORE_AN_INDEX = 50
"""Listing all words takes about as long as this many scans, and most runs ask only a few questions."""


def _plain(text: str) -> str:
    for escape in (r"\n", r"\r", r"\t"):
        text = text.replace(escape, " ")
    return text.lower()


class Corpus:
    """Case and layout do not count. Nothing is read before the first question."""

    def __init__(self, read: Callable[[], Iterable[str]] = tuple) -> None:
        self._unread = [read]
        self._texts: list[str] = []
        self._words: set[str] | None = None
        self._scans = 0

    def add_later(self, read: Callable[[], Iterable[str]]) -> None:
        self._unread.append(read)

    def add(self, text: str) -> None:
        self.add_later(lambda: [text])

    def holds(self, text: str, *, is_cut: bool = False) -> bool:
        """It must not be part of a longer word there, unless it was cut out of a longer text."""
        parts = re.sub(_GAP, " ", _plain(text)).split()
        if not parts:
            return True
        self._read()
        if not is_cut and self._words is not None:
            if not self._words.issuperset(WORD.findall(" ".join(parts))):
                return False
            if len(parts) == 1 and parts[0] in self._words:
                return True
        self._count_a_scan()
        pattern, longest = _pattern_for(parts, is_cut=is_cut), max(parts, key=len)
        return any(longest in body and pattern.search(body) for body in self._texts)

    def _read(self) -> None:
        if not self._unread:
            return
        texts: list[str] = []
        for read in self._unread:
            texts += read()
        self._unread.clear()
        # No gap spans this separator, so no text is found across two files.
        self._texts.append(_plain("\0".join(texts)))
        if self._words is not None:
            self._words.update(WORD.findall(self._texts[-1]))

    def _count_a_scan(self) -> None:
        self._scans += 1
        if self._scans == _SCANS_BEFORE_AN_INDEX:
            self._words = set()
            for body in self._texts:
                self._words.update(WORD.findall(body))


def _pattern_for(parts: list[str], *, is_cut: bool) -> re.Pattern[str]:
    escaped = [re.escape(part) for part in parts]
    if not is_cut and parts[0][0].isalnum():
        # A pattern that begins with plain text is searched many times faster, so it looks behind only afterwards.
        escaped[0] += rf"(?<![^\W_]{escaped[0]})"
    if not is_cut and parts[-1][-1].isalnum():
        escaped[-1] += r"(?![^\W_])"
    return re.compile(_GAP.join(escaped))
