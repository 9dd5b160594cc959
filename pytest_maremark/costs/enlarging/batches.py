"""Trying a batch of a subject's recipes on both trees, each at its first count, to see which are worth following.

A *slot* is a place in a call's arguments that can be made larger. A *recipe* says how to enlarge some slots, and its
*count* says how far, as in the number of times that a part is repeated.

A *subject* is one of a test's calls whose arguments are being enlarged, and a recipe's *promise* ranks it for being
*followed* to larger counts (see `subjects.py`). The *account* tells the user what was tried for each changed function.
"""

import itertools
from collections.abc import Sequence
from typing import Any

from pytest_maremark.costs import thresholds
from pytest_maremark.costs.account import Account
from pytest_maremark.costs.inside.kept_calls import TIMED_OUT
from pytest_maremark.costs.sides import BOTH_SIDES

from .findings import Findings
from .following import is_a_new_failure
from .recipes import Recipe
from .subjects import Subject, Tried, first_count
from .trials import SANDBOX_ERRORS, Outcome, Trying


def try_a_batch(subject: Subject, findings: Findings, account: Account, metric: str) -> bool:
    """Tries the subject's next recipes, and notes that in the account. Returns whether there is more to try."""
    variants = _variants_of_the_best(subject)
    proposals = list(itertools.islice(subject.untried or (), thresholds.RECIPES_IN_A_BATCH - len(variants)))
    recipes = [recipe for recipe in dict.fromkeys(variants + proposals) if subject.is_worth_trying(recipe)]
    # Those that only replace texts can share one fork, so they come first. Those that make many calls come last.
    recipes.sort(key=lambda recipe: (not recipe.only_replaces_texts, recipe.repeats_the_call))

    parent_results, patch_results = subject.call.try_on(
        BOTH_SIDES, _trials_of(subject, recipes), thresholds.TRIAL_SECONDS
    )
    parent_as_in_the_test = parent_results.pop(0)
    patch_as_in_the_test = patch_results.pop(0)
    targets = subject.call.changed
    if subject.call.hangs_in_a_fork:
        account.note_gap(targets, "its calls wait for something that the sandbox lacks, such as a thread", metric)
        return False
    if not isinstance(parent_as_in_the_test, Outcome) or not isinstance(patch_as_in_the_test, Outcome):
        account.note_gap(targets, "its calls take too long to enlarge their inputs", metric)
        return False
    if patch_as_in_the_test.raised in SANDBOX_ERRORS:
        account.note_gap(targets, "its calls need a socket or write a file", metric)
        return False
    if subject.call.function:
        account.note_done(targets, metric, "larger inputs were tried" if recipes else "it has no input to enlarge")

    # A trial that takes too long ends its batch, and the recipes after it are put back for the next.
    finished = min(len(parent_results), len(patch_results))
    put_back = recipes[finished:]
    subject.seen.update(recipes[:finished])
    subject.untried = itertools.chain(put_back, subject.untried or ())
    if parent_results and parent_results[-1] == TIMED_OUT:
        subject.give_up_on(recipes[len(parent_results) - 1])

    batch = _usable_results(recipes, parent_results, patch_results, usual_lines=patch_as_in_the_test.lines)
    if subject.call.function and not patch_as_in_the_test.raised:
        _report_failures(subject, batch, findings)
    subject.add(batch)

    # Proposals that were all tried before mean that the proposer has run dry, unless slow slots ruled them out.
    may_propose_more = bool(proposals) and bool(recipes or subject.too_slow)
    return (may_propose_more or bool(put_back)) and not _is_hopeless(subject)


def _variants_of_the_best(subject: Subject) -> list[Recipe]:
    """Returns random variants of the most promising recipes, once the likely ones have had their turn."""
    if len(subject.seen) <= thresholds.BATCHES_BEFORE_VARIANTS * thresholds.RECIPES_IN_A_BATCH:
        return []
    variants = []
    for tried in subject.best:
        for _ in range(thresholds.VARIANTS_OF_A_RECIPE):
            variant = subject.proposer.variant_of(tried.recipe)
            if variant:
                variants.append(variant)
    return variants


def _trials_of(subject: Subject, recipes: Sequence[Recipe]) -> list[Trying]:
    """The first trial makes the call as the test did, since the first call in a fork pays for the pages it touches."""
    trials = [Trying(subject.parameters, Recipe(), 0, needs_a_fresh_fork=False)]
    for recipe in recipes:
        may_change_objects = not recipe.only_replaces_texts
        trials.append(Trying(subject.parameters, recipe, first_count(recipe), needs_a_fresh_fork=may_change_objects))
    return trials


def _usable_results(
    recipes: Sequence[Recipe], parent_results: Sequence[Any], patch_results: Sequence[Any], *, usual_lines: int
) -> list[Tried]:
    """Returns the recipes that the parent has finished, and that the patch has finished or was too slow for."""
    batch = []
    for recipe, parent, patch in zip(recipes, parent_results, patch_results, strict=False):
        if not isinstance(parent, Outcome):
            continue
        if isinstance(patch, Outcome):
            batch.append(Tried(recipe, parent, patch, usual_lines))
        elif patch == TIMED_OUT:
            batch.append(Tried(recipe, parent, None, usual_lines))
    return batch


def _report_failures(subject: Subject, batch: Sequence[Tried], findings: Findings) -> None:
    for tried in batch:
        if tried.patch and is_a_new_failure(tried.recipe, tried.parent, tried.patch):
            findings.report_a_failure(subject, tried.recipe, first_count(tried.recipe), tried.patch.raised)


def _is_hopeless(subject: Subject) -> bool:
    """Returns whether many recipes have been tried, and none has made the changed code busier."""
    has_had_its_chance = len(subject.seen) > thresholds.BATCHES_BEFORE_GIVING_UP * thresholds.RECIPES_IN_A_BATCH
    return has_had_its_chance and all(tried.promise < thresholds.LEAST_PROMISE for tried in subject.best)
