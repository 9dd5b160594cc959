"""Texts that differ a little from a given one, by the words of the changed code and by pieces of other tests' texts."""

import random
import re

from . import thresholds
from .ingredients import Ingredients
from .numbers import other_number

_TOKEN = re.compile(r"\d+|[^\W\d_]+|\s|.", re.DOTALL)
_NUMBER = re.compile(r"\d{1,18}")
_CHARACTERS = (
    *"aaA10  \n\n\t",
    *".,-_/\\:;'\"()[]{}<>#*+=!?@&%$|`~",
    "\r\n",
    "é",
    "ß",
    "İ",
    "中",
    "\u00a0",
    "\0",
    "²",
    "\u0301",
    "\u0378",
    "😀",
)
"""Letters, white space, marks, and characters on which `lower`, `strip`, `isdigit` or an encoding behaves oddly.

The last three are a combining mark, a code point that is not assigned, and one beyond the first 65,536.
"""
_GAP_OR_MARK = re.compile(r"[ \t]+|\n|[^\w\s]")
_GAPS = ("", " ", " ", "  ", "\t", "\t", "\n")
_PAIRS = ('""', "''", "()", "[]", "{}", "<>", "  ")
_CHANGES_OF_CASE = (str.upper, str.lower, str.title)


class Texts:
    def __init__(self, ingredients: Ingredients, chance: random.Random) -> None:
        self._ingredients = ingredients
        self._chance = chance
        self._words = {token.lower() for word in ingredients.words.every for token in _TOKEN.findall(word.strip())}
        # A change stands here as often as it is to be likely.
        self._changes = (
            *[self._insert] * 4,
            *[self._extend] * 3,
            *[self._replace_a_token] * 3,
            *[self._remove_tokens] * 2,
            *[self._start_afresh] * 2,
            *[self._splice] * 2,
            *[self._repeat_tokens] * 3,
            self._repeat_the_whole,
            self._trim,
            *[self._change_a_word] * 3,
            self._change_a_character,
            *[self._change_the_case] * 2,
            *[self._change_the_spacing] * 2,
            self._change_a_number,
            self._change_the_lines,
            self._enclose,
            self._resize,
        )

    def other_text(self, text: str) -> str:
        if self._chance.random() < len(text) / (len(text) + thresholds.LENGTH_AT_WHICH_TO_TRIM):
            return self._trim(text)
        return self._chance.choice(self._changes)(text)

    def mixed(self, text: str, other: str) -> str:
        """Returns the other text or one of its words, alone or within the text."""
        piece = self._chance.choice((other, self._chance.choice(re.findall(r"\w+", other) or [other])))
        before, tokens, after = self._around_tokens(text)
        return self._chance.choice((piece, piece, piece, piece + text, text + piece, before + piece + tokens + after))

    def _piece(self, text: str) -> str:
        """Returns a word of the changed code, a character, or a few tokens of this text or of another test's."""
        chance = self._chance
        draw = chance.random()
        if draw < thresholds.CHANCE_OF_A_WORD and self._ingredients.words.every:
            word = chance.choice(self._ingredients.words.likely(chance))
            is_a_set_of_marks = not word.isalnum() and chance.random() < 1 / 3
            return chance.choice(word) if is_a_set_of_marks else word
        if draw < thresholds.CHANCE_OF_A_WORD_OR_A_CHARACTER:
            return chance.choice(_CHARACTERS)
        _, tokens, _ = self._around_tokens(chance.choice((text, self._text_of_a_test())))
        return tokens

    def _text_of_a_test(self) -> str:
        return self._chance.choice(self._ingredients.texts_of_tests or _CHARACTERS)

    def _around_tokens(self, text: str) -> tuple[str, str, str]:
        """Returns a few consecutive tokens, with the text before and behind them."""
        tokens = _TOKEN.findall(text)
        start = self._chance.randrange(len(tokens) or 1)
        if self._chance.random() < thresholds.CHANCE_OF_A_PLACE_NEAR_A_WORD:
            near = [position for position, token in enumerate(tokens) if token.lower() in self._words]
            start = max(0, self._chance.choice(near) + self._chance.choice((-1, 0, 0, 1, 1))) if near else start
        end = start + self._chance.choice(thresholds.NUMBERS_OF_TOKENS)
        return "".join(tokens[:start]), "".join(tokens[start:end]), "".join(tokens[end:])

    def _insert(self, text: str) -> str:
        before, tokens, after = self._around_tokens(text)
        space = self._chance.choice(("", "", " "))
        piece = self._piece(text)
        if piece.isalpha() and self._chance.random() < 2 / 3:  # A word mostly has to stand by itself.
            piece = f" {piece}" if before[-1:].isalnum() else piece
            space = " " if tokens[:1].isalnum() else ""
        return before + piece + space + tokens + after

    def _extend(self, text: str) -> str:
        piece = self._chance.choice((self._piece(text), self._piece(text), "a", " ", "\n"))
        return self._chance.choice((piece + text, text + piece))

    def _replace_a_token(self, text: str) -> str:
        before, _, after = self._around_tokens(text)
        return before + self._piece(text) + after

    def _remove_tokens(self, text: str) -> str:
        before, _, after = self._around_tokens(text)
        return before + after

    def _repeat_tokens(self, text: str) -> str:
        before, tokens, after = self._around_tokens(text)
        return before + tokens * self._chance.choice((2, 2, 3)) + after

    def _repeat_the_whole(self, text: str) -> str:
        return text + self._chance.choice(("", " ", "\n", self._piece(text))) + text

    def _trim(self, text: str) -> str:
        """Keeps the start, the end or the middle, in whole lines if there are several."""
        lines = text.splitlines(keepends=True)
        parts = lines if len(lines) > 1 and self._chance.random() < 3 / 4 else _TOKEN.findall(text)
        start, end = sorted(self._chance.randint(0, len(parts)) for _ in range(2))
        return "".join(self._chance.choice((parts[:end], parts[start:], parts[start:end], parts[:start] + parts[end:])))

    def _start_afresh(self, text: str) -> str:
        piece = self._piece(text)
        return self._chance.choice(("", piece, piece, piece + self._piece(text), self._text_of_a_test()))

    def _splice(self, text: str) -> str:
        other = self._text_of_a_test()
        before, _, _ = self._around_tokens(text)
        _, tokens, after = self._around_tokens(other)
        joint = self._chance.choice(("\n", " ", ""))
        return self._chance.choice((before + tokens + after, text + joint + other, other + joint + text, other))

    def _change_a_character(self, text: str) -> str:
        position = self._chance.randrange(len(text) or 1)
        old = text[position : position + 1]
        other = self._chance.choice(_CHARACTERS)
        next_to_it = chr(ord(old) ^ 1) if old else other
        letter = self._chance.choice("agz09")  # Each is the first or the last of some class, such as the hex digits.
        new = self._chance.choice(("", other, next_to_it, letter, old + other, old + letter))
        return text[:position] + new + text[position + 1 :]

    def _change_a_word(self, text: str) -> str:
        """Changes a part of the text that the changed code has been seen to work on, or has as a constant."""
        words = [word for word in self._ingredients.words.every if len(word) > 1 and word in text]
        if not words:
            return self._change_a_character(text)
        word = self._chance.choice(words)
        change = self._chance.choice((self._change_a_character, self._change_a_character, self._extend, self._piece))
        return text.replace(word, change(word), 1)

    def _change_the_case(self, text: str) -> str:
        change = self._chance.choice(_CHANGES_OF_CASE)
        before, tokens, after = self._around_tokens(text)
        return self._chance.choice((change(text), text.swapcase(), before + change(tokens) + after))

    def _change_the_spacing(self, text: str) -> str:
        """Replaces one gap, or makes one beside a mark. It may do the same at every place of that kind."""
        places = list(_GAP_OR_MARK.finditer(text))
        if not places:
            return self._extend(text)
        place = self._chance.choice(places)
        gap = self._chance.choice(_GAPS)
        new = gap if place[0].isspace() else self._chance.choice((gap + place[0], place[0] + gap))
        everywhere = text.replace(place[0], new)
        return self._chance.choice((everywhere, text[: place.start()] + new + text[place.end() :]))

    def _change_a_number(self, text: str) -> str:
        matches = list(_NUMBER.finditer(text))
        if not matches:
            return self._insert(text)
        match = self._chance.choice(matches)
        is_whole = self._chance.random() < 3 / 4
        number = other_number(
            int(match[0]), self._ingredients.numbers.likely(self._chance), self._chance, is_whole=is_whole
        )
        return f"{text[: match.start()]}{number}{text[match.end() :]}"

    def _change_the_lines(self, text: str) -> str:
        """Copies, drops, moves or indents a line, keeps only a few, or takes one from another test."""
        chance = self._chance
        lines = text.splitlines(keepends=True) or [""]
        position = chance.randrange(len(lines))
        line = lines[position].removesuffix("\n") + "\n"
        foreign_line = chance.choice(self._text_of_a_test().splitlines() or [""]) + "\n"
        others = lines[:position] + lines[position + 1 :]
        target = chance.randint(0, len(others))
        options = (
            [*lines[:target], line, *lines[target:]],
            [*lines[:target], foreign_line, *lines[target:]],
            [*others[:target], line, *others[target:]],
            [*lines[:position], chance.choice((" ", "    ", "\t")) + line, *lines[position + 1 :]],
            lines[position : position + chance.choice(thresholds.NUMBERS_OF_TOKENS)],
            others,
        )
        return "".join(chance.choice(options))

    def _enclose(self, text: str) -> str:
        opening, closing = tuple(self._chance.choice(_PAIRS))
        before, tokens, after = self._around_tokens(text)
        return self._chance.choice((opening + text + closing, before + opening + tokens + closing + after))

    def _resize(self, text: str) -> str:
        """Gives the text, or its first word, the length of a bound in the code."""
        length = length_at_a_bound(self._ingredients, self._chance)
        first_word = re.match(r"\w*", text)
        assert first_word is not None
        rest = text[first_word.end() :]
        return self._chance.choice((text[:length].rjust(length, "a"), first_word[0][:length].rjust(length, "a") + rest))


def length_at_a_bound(ingredients: Ingredients, chance: random.Random) -> int:
    bounds = [
        int(number) for number in ingredients.numbers.likely(chance) if 1 <= number <= thresholds.LARGEST_MADE_UP_LENGTH
    ]
    return chance.choice(bounds or (2,)) + chance.choice((-1, 0, 1))
