"""The trials of the search of growth. The gate makes them, and they run in a sandboxed fork that holds a call.

A *trial* is an experiment on one of a test's calls (see `../inside/kept_calls.py`). A *slot* is a place in the call's
arguments that can be made larger, and a *recipe* says how to enlarge some slots (see `recipes.py`). The *targets* are
the functions that the patch changed or affects.
"""

import gc
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

from pytest_maremark.costs import thresholds
from pytest_maremark.costs.inside.bodies import function_of
from pytest_maremark.costs.inside.kept_calls import Call
from pytest_maremark.costs.inside.runs import Instruments
from pytest_maremark.costs.inside.stopwatch import Stopwatch

from . import files
from .building import Builder, statements_to_repeat
from .containers import Filling
from .lengths import shared_lengths
from .recipes import Recipe, RepeatedStatement, enlarged, expression_of
from .slots import Slot, parameter_of, slots_in, value_at

SANDBOX_ERRORS = ("PermissionError", "OSError", "OperationalError")
"""The sandbox may cause these, so they say nothing of the project's code."""


class Description(NamedTuple):
    """The call's parameters, by the names that both trees use, and the slots in its arguments."""

    parameters: tuple[str, ...]
    slots: list[Slot]
    lengths: Sequence[int] = ()
    """The arguments' arrays and tables have these lengths."""
    statements: Sequence[str] = ()
    """For a whole test, these are the statements that can be repeated."""


class Describing(NamedTuple):
    """A trial that finds the slots in the call's arguments."""

    words: frozenset[str]
    """These stand in the changed code, and make a slot near."""
    parameters: tuple[str, ...] = ()
    """These are the patch's names for the parameters, by which both trees know them."""
    needs_a_fresh_fork: bool = True

    def run(self, call: Call, instruments: Instruments) -> Description:
        if call.code is None:
            test = function_of(call.function)
            return Description((), [], statements=statements_to_repeat(test) if test else [])
        arguments = _by_shared_names(call, call.names_on_the_other_tree(self.parameters))
        slots = slots_in(arguments, self.words, instruments.enlarge)
        return Description(tuple(arguments), slots, shared_lengths(arguments))


def _by_shared_names(call: Call, shared_names: dict[str, str]) -> dict[str, Any]:
    """Returns the call's arguments under the names that both trees use, given that name for each of this tree's."""
    return {shared_name: call.arguments[name] for name, shared_name in shared_names.items()}


class Outcome(NamedTuple):
    """What one tree did with one enlarged input."""

    microseconds: float
    in_changed_code: float
    """So many of the microseconds were spent under the functions that were timed by themselves."""
    lines: int
    """It came so often to a changed line."""
    raised: str
    """This is the name of the exception's type, or empty if there was none."""
    preparing: float = 0
    """It took so many microseconds to make the input."""
    length_of_the_result: int | None = None


class Trying(NamedTuple):
    """A trial that enlarges the call's arguments by a recipe, and times the call."""

    parameters: tuple[str, ...]
    """These are the patch's names for the parameters, which the recipe's paths begin with."""
    recipe: Recipe
    repeats: int
    functions: frozenset[str] | None = None
    """These are timed by themselves. None takes all targets, and counts their lines, which slows them."""
    needs_a_fresh_fork: bool = True

    def run(self, call: Call, instruments: Instruments) -> Outcome | None:
        """Returns None if the recipe does not fit the arguments."""
        if self.functions is not None:
            instruments.spans.choose(self.functions, {})
        if self.recipe.statement:
            return self._repeat_a_statement(self.recipe.statement, call, instruments)
        with files.standing_in():
            outcome = self._make_the_calls(call, instruments)
            return outcome if files.were_all_opened() else None

    def _repeat_a_statement(self, statement: RepeatedStatement, call: Call, instruments: Instruments) -> Outcome | None:
        test = function_of(call.function)
        assert test is not None
        builder = Builder(self.repeats, instruments, times_the_repeats=statement.times_the_repeats)
        builder.rewrite(test, statement.number)
        run_the_test = call.ready(call.arguments)
        raised = ""
        with Stopwatch().reading(instruments) as times:
            try:
                run_the_test()
            except BaseException as error:
                raised = type(error).__name__
            ended = instruments.clock.stop()
        if builder.ended is None:
            return None
        repeating = builder.ended - builder.began
        if statement.times_the_repeats:
            return Outcome(repeating, times.total, builder.lines_in_the_repeats, raised="")
        lines = sum(instruments.spans.lines.values()) - builder.lines_in_the_repeats
        return Outcome(ended - builder.ended, times.total, lines, raised, preparing=repeating)

    def _make_the_calls(self, call: Call, instruments: Instruments) -> Outcome | None:
        shared_names = call.names_on_the_other_tree(self.parameters)
        began = instruments.clock.start()
        ready_calls = []
        try:
            arguments_of_each_call = enlarged(
                _by_shared_names(call, shared_names), self.recipe, self.repeats, instruments.enlarge
            )
            for arguments in arguments_of_each_call:
                by_this_trees_names = {name: arguments[shared_name] for name, shared_name in shared_names.items()}
                ready_calls.append(call.ready(by_this_trees_names))
            # A call that drops a part of its input would otherwise be charged for freeing all that was added to it.
            kept_alive = _enlarged_parts_of(arguments_of_each_call[0], self.recipe)
        except Exception:
            return None
        preparing = instruments.clock.stop() - began

        spans = instruments.spans
        lines_before = sum(spans.lines.values())
        raised = ""
        length = None
        # The calls are made from this very frame. A helper would be timed too, and bring a RecursionError nearer.
        with Stopwatch().reading(instruments) as times:
            try:
                for make_the_call in ready_calls:
                    length = make_the_call()
            except BaseException as error:
                raised = type(error).__name__
        lines = sum(spans.lines.values()) - lines_before
        del kept_alive  # It is freed only now, after the timing.
        return Outcome(times.body, times.total, lines, raised, preparing, length)


def _enlarged_parts_of(arguments: dict[str, Any], recipe: Recipe) -> list[Any]:
    """Returns the collections that a recipe has enlarged, and their items."""
    collections = [value_at(arguments, path) for path in recipe.paths_of_collections]
    return [*collections, *gc.get_referents(*collections)]


class Writing(NamedTuple):
    """A trial that writes the source of a benchmark which makes the call with an enlarged input."""

    recipe: Recipe
    repeats: int
    needs_a_fresh_fork: bool = True

    def run(self, call: Call, instruments: Instruments) -> str:
        """Returns an empty string unless the function can be imported, and runs on arguments with a short source."""
        code = call.code
        if code is None:
            return ""
        name = call.function.__qualname__
        module = call.function.__globals__.get("__name__")
        # What a decorator has left under the name may take other arguments.
        can_be_imported = call.function.__globals__.get(name) is call.function and module in sys.modules
        enlarges_an_inner_slot = self.recipe.shared_length or any(len(path) > 1 for path, _ in self.recipe.parts)
        if not can_be_imported or call.is_under_trio or self.recipe.repeats_the_call or enlarges_an_inner_slot:
            return ""

        sources = self._sources_of_the_arguments(call)
        named = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        has_variadic_arguments = any(call.arguments[parameter] for parameter in call.arguments.keys() - set(named))
        if has_variadic_arguments or not all(sources[parameter] for parameter in named):
            return ""
        if not _runs_on(call, {parameter: sources[parameter] for parameter in named}):
            return ""
        positional = [sources[parameter] for parameter in named[: code.co_argcount]]
        keywords = [f"{parameter}={sources[parameter]}" for parameter in named[code.co_argcount :]]
        arguments = ", ".join([name, *positional, *keywords])
        return f"from {module} import {name}\ndef test_{name.strip('_')}_growth(bench): bench({arguments})"

    def _sources_of_the_arguments(self, call: Call) -> dict[str, str]:
        """Returns an expression for each argument, which is empty where there is no short one."""
        sources = {parameter: _source_of(value) for parameter, value in call.arguments.items()}
        for path, method in self.recipe.parts:
            parameter = parameter_of(path)
            original = call.arguments[parameter]
            if method == "larger":
                sources[parameter] = f"range({self.repeats})" if type(original) is range else str(self.repeats)
            elif isinstance(method, str):
                sources[parameter] = _source_of_a_collection(original, method, self.repeats * len(original))
            elif type(original) in (str, bytes) and files.content_of(original) is None:
                is_bytes = type(original) is bytes
                most = thresholds.MOST_CHARACTERS_OF_A_PIECE_TO_PASTE
                sources[parameter] = expression_of(method, self.repeats, is_bytes=is_bytes, most=most)
        return sources


def _runs_on(call: Call, sources: dict[str, str]) -> bool:
    """Makes the call on what these expressions give. Their items are plainer than the test's, and may be refused."""
    try:
        arguments = {parameter: eval(source, {}) for parameter, source in sources.items()}
        call.ready({**call.arguments, **arguments})()
    except Exception:
        return False
    return True


def _source_of(value: Any) -> str:
    """Returns the source of None, a number or an empty value, and else nothing, since a text may be a secret."""
    is_empty = type(value) in (str, bytes, tuple, list, dict) and not value
    is_a_number = type(value) in (bool, int, float)
    return repr(value) if value is None or is_a_number or is_empty else ""


def _source_of_a_collection(original: Any, filling: Filling, length: int) -> str:
    """Returns an expression such as `list(range(9600))`, or nothing unless the items are plain and of one type."""
    if type(original) not in (list, tuple, set, frozenset) or filling in ("nested", "shuffled"):
        return ""
    item_types = {type(item).__name__ for item in original}
    if item_types not in ({"int"}, {"float"}, {"str"}):
        return ""
    (item_type,) = item_types
    if filling == "equal":
        numbers = f"[1] * {length}"
    elif filling == "reversed":
        numbers = f"range({length}, 0, -1)"
    else:
        numbers = f"range({length})"
    items = numbers if item_type == "int" else f"map({item_type}, {numbers})"
    return f"{type(original).__name__}({items})"
