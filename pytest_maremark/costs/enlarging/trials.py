"""What the search of growth does in the fork that holds a call."""

from typing import Any, NamedTuple

from pytest_maremark.costs.inside.kept_calls import Call
from pytest_maremark.costs.inside.runs import Instruments
from pytest_maremark.costs.inside.stopwatch import Stopwatch

from .recipes import MOST_IN_SOURCE, Recipe, enlarged, expression_of
from .slots import Slot, slots_in

FORBIDDEN = ("PermissionError", "OSError", "OperationalError")
"""The sandbox may cause these."""


class Describing(NamedTuple):
    words: frozenset[str]
    names: tuple[str, ...] = ()
    """Those of the patch's parameters, by which both trees know them."""
    needs_a_fresh_fork: bool = True

    def run(self, call: Call, instruments: Instruments) -> tuple[tuple[str, ...], list[Slot]]:
        arguments = {name: call.arguments[own] for own, name in call.with_names(self.names).items()}
        return tuple(arguments), slots_in(arguments, self.words)


class Outcome(NamedTuple):
    microseconds: float
    in_changed_code: float
    lines: int
    """How often it came to a changed line."""
    raised: str
    preparing: float = 0
    """The microseconds that it took to make the input."""


class Trying(NamedTuple):
    names: tuple[str, ...]
    recipe: Recipe
    repeats: int
    functions: frozenset[str] | None = None
    """Those that are timed by themselves. None takes all targets, and counts their lines, which slows them."""
    needs_a_fresh_fork: bool = True

    def run(self, call: Call, instruments: Instruments) -> Outcome | None:
        """Returns None if the recipe does not fit the arguments."""
        names, began = call.with_names(self.names), instruments.clock.start()
        try:
            each = enlarged({name: call.arguments[own] for own, name in names.items()}, self.recipe, self.repeats)
            calls = [call.ready({own: arguments[name] for own, name in names.items()}) for arguments in each]
        except Exception:
            return None
        spans, raised, preparing = instruments.spans, "", instruments.clock.stop() - began
        if self.functions is not None:
            spans.choose(self.functions, {})
        lines = sum(spans.lines.values())
        with Stopwatch().reading(instruments) as times:
            try:
                for again in calls:
                    again()
            except BaseException as error:
                raised = type(error).__name__
        return Outcome(times.body, times.total, sum(spans.lines.values()) - lines, raised, preparing)


class Writing(NamedTuple):
    recipe: Recipe
    repeats: int
    needs_a_fresh_fork: bool = True

    def run(self, call: Call, instruments: Instruments) -> str:
        """Returns the source of a benchmark of this input, or nothing if the other arguments have no short source."""
        name, module, code = call.function.__qualname__, call.function.__globals__.get("__name__"), call.code
        if "." in name or self.recipe.calls or any(len(path) > 1 for path, _ in self.recipe.parts) or not code:
            return ""
        sources = {parameter: _source_of(value) for parameter, value in call.arguments.items()}
        for ((_, parameter),), how in self.recipe.parts:
            old = call.arguments[parameter]
            if how == "larger":
                sources[parameter] = f"range({self.repeats})" if type(old) is range else str(self.repeats)
            elif isinstance(how, str):
                sources[parameter] = _source_of_items(old, how, self.repeats * len(old))
            elif type(old) in (str, bytes):
                sources[parameter] = expression_of(how, self.repeats, is_bytes=type(old) is bytes, most=MOST_IN_SOURCE)
        positional = code.co_varnames[: code.co_argcount]
        keywords = code.co_varnames[len(positional) : len(positional) + code.co_kwonlyargcount]
        has_more = any(call.arguments[other] for other in call.arguments.keys() - {*positional, *keywords})
        if has_more or not all(sources[parameter] for parameter in (*positional, *keywords)):
            return ""
        words = [name, *map(sources.__getitem__, positional), *(f"{key}={sources[key]}" for key in keywords)]
        return f"from {module} import {name}\ndef test_{name.strip('_')}_growth(bench): bench({', '.join(words)})"


def _source_of(value: Any) -> str:
    """A text may be a secret, so only an empty one is shown."""
    is_empty = type(value) in (str, bytes, tuple, list, dict) and not value
    return repr(value) if is_empty or value is None or type(value) in (bool, int, float) else ""


def _source_of_items(old: Any, how: str, count: int) -> str:
    kinds = {type(item).__name__ for item in old} if type(old) in (list, tuple, set, frozenset) else set()
    if kinds not in ({"int"}, {"float"}, {"str"}) or how in ("nested", "shuffled"):
        return ""
    numbers = {"equal": f"[1] * {count}", "reversed": f"range({count}, 0, -1)"}.get(how, f"range({count})")
    return f"{type(old).__name__}({numbers if kinds == {'int'} else f'map({kinds.pop()}, {numbers})'})"
