"""Repeating a kept call with another text each time, which shows a cache of inputs.

All the texts are made in this file. So if a cache keeps nothing but them, the leak shows under this file's name.

A *kept call* is a test's call that can be made again, or the test's whole *body* (see `kept_calls.py`, `bodies.py`).
"""

import contextlib
import functools
import itertools
import re
from collections.abc import Callable
from types import CodeType, FunctionType
from typing import Any

import pytest

from pytest_maremark.costs import thresholds

from .bodies import WithoutAssertions, function_of, values_bound_to
from .kept_calls import Call
from .rewriting import compiled_anew, definition_of


def has_a_text(call: Call) -> bool:
    return bool(_text_parameter_of(call) if call.code else _texts_of(call.function))


def with_other_texts(call: Call) -> Callable[[], object]:
    """Returns a function that makes the call, with a text that no earlier repeat had."""
    return _with_another_text_each_time(call) if call.code else _body_with_other_texts(call)


def _text_parameter_of(call: Call) -> str:
    """Returns the parameter with the longest text, which is the likeliest to come from a request."""
    texts = {name: value for name, value in call.arguments.items() if type(value) in (str, bytes) and value}
    return max(texts, key=lambda name: len(texts[name]), default="")


def _with_another_text_each_time(call: Call) -> Callable[[], object]:
    """A number is added to one word, so that a text such as JSON keeps its form. Raises if the call takes none."""
    parameter = _text_parameter_of(call)
    text = call.arguments[parameter]
    is_bytes = type(text) is bytes
    numbers = itertools.count()
    cached_call = call.through_its_cache()

    def make_the_call(position: int) -> object:
        number = str(next(numbers))
        other_text = text[:position] + (number.encode() if is_bytes else number) + text[position:]
        return cached_call.ready(call.arguments | {parameter: other_text})()

    ends_of_words = [word.end() for word in re.finditer(rb"\w+" if is_bytes else r"\w+", text)]
    for position in reversed(ends_of_words[-thresholds.MOST_WORDS_TO_VARY :]):
        with contextlib.suppress(Exception, SystemExit):
            make_the_call(position)
            return functools.partial(make_the_call, position)
    raise ValueError("the call takes no other text")


def _texts_of(body: Callable[..., Any]) -> list[str]:
    """Returns the texts of a test that can be varied: those in its source, and its parameters."""
    test = function_of(body)
    if test is None or definition_of(test.__code__) is None:
        return []
    values = [*_without_assertions(test).co_consts, *values_bound_to(body).values()]
    return [value for value in values if type(value) is str and value not in ("", test.__doc__)]


def _body_with_other_texts(call: Call) -> Callable[[], None]:
    """Returns a function that runs a body with a number after one of its texts, each in turn."""
    test = function_of(call.function)
    assert test is not None
    code = _without_assertions(test)
    parameters = values_bound_to(call.function)
    numbered_texts = enumerate(itertools.cycle(_texts_of(call.function)))

    def run() -> None:
        number, text = next(numbered_texts)

        def varied(value: object) -> object:
            return f"{text}{number}" if type(value) is str and value == text else value

        test.__code__ = code.replace(co_consts=tuple(map(varied, code.co_consts)))
        # A text such as the name of an encoding cannot be varied, and the next run takes another.
        with contextlib.suppress(Exception, SystemExit, pytest.fail.Exception, pytest.skip.Exception):
            call.ready({name: varied(value) for name, value in parameters.items()})()

    return run


def _without_assertions(test: FunctionType) -> CodeType:
    return compiled_anew(test.__code__, WithoutAssertions().generic_visit, helper=None)
