"""Takes back the edits that only give a property more inputs: an `@example`, a parametrized case, or more effort.

Each function is given the old syntax and a copy of the new one. It changes the copy to look like the old version where
the new one asks for no less, so that `strengthening.py` can then compare the two as text.

*Effort* is how hard Hypothesis searches: its numbers of examples and of steps.
"""

import ast

from .additions import MAY_SKIP_CHECKS, cases_of_parametrize
from .syntax import called_name, names_in

_DEFAULT_EFFORT = {
    "max_examples": 100,
    "stateful_step_count": 50,
}
"""Hypothesis uses these values where a test's settings give none."""


def pruned_decorators(old: list[ast.expr], new: list[ast.expr]) -> list[ast.expr]:
    """Returns the new decorators without added examples, and with the old cases and effort where those only grew."""
    old_summaries = {_summary_of(decorator) for decorator in old}
    had_settings = any(called_name(decorator) == "settings" for decorator in old)
    kept: list[ast.expr] = []
    for decorator in new:
        if _is_added_example(decorator, old_summaries):
            continue
        if called_name(decorator) == "settings" and not had_settings:
            _restore_effort_keywords([], decorator)
            has_no_arguments_left = _summary_of(decorator) == "settings"
            if has_no_arguments_left:
                continue
        if len(kept) < len(old):
            _restore_arguments(old[len(kept)], decorator)
        kept.append(decorator)
    return kept


def _is_added_example(decorator: ast.expr, old_summaries: set[str]) -> bool:
    """Says whether it is a new `@example`, other than one that may skip checks, as `@example(...).xfail()` does."""
    if called_name(decorator) != "example" or _summary_of(decorator) in old_summaries:
        return False
    return names_in([decorator]).isdisjoint(MAY_SKIP_CHECKS)


def _summary_of(decorator: ast.expr) -> str:
    """Returns its name and the values of its arguments. Keywords are left out, since parameters may be renamed."""
    words = [called_name(decorator)]
    if isinstance(decorator, ast.Call):
        words.extend(ast.unparse(argument) for argument in decorator.args)
        words.extend(ast.unparse(keyword.value) for keyword in decorator.keywords)
    return " ".join(words)


def _restore_arguments(old: ast.expr, new: ast.expr) -> None:
    """Gives a decorator the effort and the cases of its old counterpart, where it asks for no less."""
    restore_old_effort(old, new)
    new_cases = cases_of_parametrize(new)
    if new_cases is not None and isinstance(old, ast.Call) and len(old.args) > 1:
        restore_old_cases(old.args[1], new_cases)


def restore_old_cases(old: ast.expr, new: ast.expr) -> None:
    """Gives a literal list or tuple its old elements, if it still has all of them."""
    if isinstance(old, ast.List | ast.Tuple) and isinstance(new, ast.List | ast.Tuple):
        old_cases = {ast.unparse(case) for case in old.elts}
        new_cases = {ast.unparse(case) for case in new.elts}
        if old_cases <= new_cases:
            new.elts[:] = old.elts


def restore_old_effort(old: ast.expr, new: ast.expr) -> None:
    """Gives a call of `settings` or `register_profile` its old numbers of examples and steps, unless those fell."""
    if isinstance(old, ast.Call):
        _restore_effort_keywords(old.keywords, new)


def _restore_effort_keywords(old_keywords: list[ast.keyword], new: ast.expr) -> None:
    """Does the work of `restore_old_effort`. A keyword that the old call lacked is measured against the default."""
    if not isinstance(new, ast.Call) or called_name(new) not in ("settings", "register_profile"):
        return
    old_by_name = {keyword.arg: keyword for keyword in old_keywords}
    new_by_name = {keyword.arg: keyword for keyword in new.keywords}
    if len(new_by_name) < len(new.keywords):  # It has several `**options`, which have no name to tell them apart.
        return
    for name, default in _DEFAULT_EFFORT.items():
        if name not in new_by_name:
            continue
        old_amount = _whole_number_in(old_by_name[name]) if name in old_by_name else default
        new_amount = _whole_number_in(new_by_name[name])
        if old_amount is None or new_amount is None or new_amount < old_amount:
            continue
        if name in old_by_name:
            new_by_name[name] = old_by_name[name]
        else:
            del new_by_name[name]
    new.keywords = list(new_by_name.values())


def _whole_number_in(keyword: ast.keyword) -> int | None:
    """Returns the keyword's value if that is a literal integer, and otherwise None."""
    if isinstance(keyword.value, ast.Constant) and isinstance(keyword.value.value, int):
        return keyword.value.value
    return None
