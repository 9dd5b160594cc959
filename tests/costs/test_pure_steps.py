"""Choosing, confirming, blaming and the account, in this process and with seeded noise."""

import itertools
import random
from collections import Counter
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import structs

from pytest_maremark.costs import thresholds
from pytest_maremark.costs.account import Account
from pytest_maremark.costs.blaming import blame
from pytest_maremark.costs.changed_code import ChangedCode, Target
from pytest_maremark.costs.choosing import Counted, choose, densest, needs_of
from pytest_maremark.costs.confirming import Sample, confirm_counts, confirm_times
from pytest_maremark.costs.enlarging.recipes import Recipe
from pytest_maremark.costs.enlarging.slots import Step
from pytest_maremark.costs.enlarging.subjects import Subject, Tried
from pytest_maremark.costs.enlarging.trials import Outcome
from pytest_maremark.costs.inside.sends.records import NOTHING_SENT, Counts, Place, Send, Sighting
from pytest_maremark.costs.judging import has_risen
from pytest_maremark.costs.leads import Lead, Search, first_line
from pytest_maremark.costs.metrics.rows import lost_bounds
from pytest_maremark.costs.metrics.sends import targets_behind
from pytest_maremark.costs.metrics.time import Time, with_a_gross_limit
from pytest_maremark.record.events import Cause, Weighing

F, G, H = "lib.py::f", "lib.py::g", "lib.py::h"
SEEDS = range(200)


def counted(test, hits, **fields):
    return Counted(test, frozenset(name for name in hits if name in (F, G, H)), hits=hits, **fields)


def chosen_among(tests, unfit=()):
    return set(choose(needs_of(tests), (), unfit))


def test_each_changed_function_and_line_gets_its_busiest_test():
    light = [counted(f"light{number}", {F: 1}) for number in range(50)]
    tests = [*light, counted("busy", {F: 90}), counted("rare_line", {F: 1, f"{F}:7": 1}), counted("other", {G: 1})]
    assert chosen_among(tests) == {"busy", "rare_line", "other"}
    assert chosen_among(tests, unfit={"busy"}) == {"light0", "rare_line", "other"}


def test_a_place_that_repeats_a_query_gets_the_test_with_most_rows():
    tests = [
        counted("busy", {F: 90}, repeats={"models.py:3": 3}),
        counted("many_rows", {F: 1}, repeats={"models.py:3": 7000}),
        counted("far_from_the_patch", {}, repeats={"other.py:9": 500}),
    ]
    assert chosen_among(tests) == {"busy", "many_rows"}


@settings(derandomize=True, max_examples=50)
@given(st.lists(st.dictionaries(st.sampled_from([F, G, H]), st.integers(1, 100)), max_size=12), st.randoms())
def test_the_choice_covers_every_change_whatever_the_noise_in_quick_tests(hits, noise):
    def with_noise():
        longest = thresholds.QUICK_TEST_SECONDS
        return [counted(f"t{place}", own, seconds=noise.uniform(0, longest)) for place, own in enumerate(hits)]

    tests = with_noise()
    chosen = chosen_among(tests)
    assert chosen == chosen_among(with_noise())
    assert {name for test in tests if test.test in chosen for name in test.changes} == set().union(*hits)


def test_a_slower_function_gets_the_tests_in_which_it_counts_most():
    tests = [
        counted("busy_but_long", {F: 900}, seconds=0.9),
        counted("dense", {F: 100}, seconds=0.004),
        counted("too_short_to_block", {F: 100}, seconds=0.0005),
        counted("compared", {F: 500}, seconds=0.004),
        counted("other", {G: 500}, seconds=0.004),
    ]
    assert densest(tests, F, taken={"compared"}) == ["dense", "busy_but_long"]


def noisy(parent, patch, seed):
    """One reading in ten is disturbed, to as much as five times."""
    noise = random.Random(seed)

    def reading(true):
        disturbance = noise.uniform(1, 5) if noise.random() < 0.1 else 1
        return true * noise.lognormvariate(0, 0.1) * disturbance

    return lambda count: [Sample(reading(parent), reading(patch)) for _ in range(count)]


def blocks(take, take_in_new_processes=None):
    samples = confirm_times(take, thresholds.TIME, take_in_new_processes)
    return has_risen([one.parent for one in samples], [one.patch for one in samples], thresholds.TIME.blocks_from)


@pytest.mark.parametrize(("parent", "patch"), [(5000, 5000), (5000, 6500), (20, 200)])
def test_noise_never_blocks_what_is_below_the_limit(parent, patch):
    assert not any(blocks(noisy(parent, patch, seed)) for seed in SEEDS)


@pytest.mark.parametrize("sign", [1, -1], ids=["a rise", "a fall"])
@pytest.mark.parametrize(("first_ratios", "is_listed"), [((1.15, 2, 2.1), False), ((2, 2, 2.1), True)])
def test_three_pairs_list_a_time_only_if_all_are_far_past_the_limit(sign, first_ratios, is_listed):
    ratios = itertools.chain(first_ratios, itertools.repeat(1))

    def take(count):
        return [Sample(100, 100 * next(ratios) ** sign) for _ in range(count)]

    assert bool(confirm_times(take, thresholds.TIME)) == is_listed


def test_a_slowdown_past_the_limit_is_confirmed_through_noise():
    assert sum(blocks(noisy(5000, 20_000, seed)) for seed in SEEDS) >= 0.97 * len(SEEDS)


def test_one_unlucky_process_does_not_block():
    assert not blocks(noisy(5000, 20_000, 1), noisy(5000, 5000, 2))
    assert blocks(noisy(5000, 20_000, 1), noisy(5000, 20_000, 2))


def test_counts_must_move_the_same_way_in_every_fresh_pair():
    assert confirm_counts(lambda count: [Sample(1, 9)] * count) == [Sample(1, 9)] * 2
    assert confirm_counts(lambda _: [Sample(1, 9), Sample(9, 9)]) == []
    assert confirm_counts(lambda _: [Sample(1, 9)]) == []  # the second run failed


def changed(*names):
    return ChangedCode({name: Target(Cause(function=name), (frozenset(), frozenset())) for name in names})


def test_the_innermost_function_that_holds_the_rise_is_blamed():
    caller, culprit, bystander = F, G, H
    true_costs = {caller: (3000, 12_000), culprit: (1000, 10_000), bystander: (500, 500)}
    for seed in SEEDS:
        noise = random.Random(seed)
        costs = {name: Sample(*(cost * noise.gauss(1, 0.03) for cost in pair)) for name, pair in true_costs.items()}
        causes = blame(changed(F, G, H), [caller, bystander, culprit], 9000, costs.get)
        assert [cause.function for cause in causes] == [culprit]


def test_no_function_is_blamed_if_none_holds_the_rise():
    assert blame(changed(F, G), [F, G], 9000, lambda _: Sample(100, 150)) == []


@pytest.mark.parametrize(
    ("changes_by_call", "suspects"),
    [
        pytest.param({F: {G}, H: {H}}, [G], id="the statement also calls a bystander"),
        pytest.param({H: {H}}, [G, H], id="an earlier statement made the generator"),
        pytest.param({F: set(), H: {H}}, [G, H], id="an earlier statement made the query"),
    ],
)
def test_a_loop_is_not_blamed_on_another_call_of_its_statement(changes_by_call, suspects):
    entries = {("statement", call): SimpleNamespace(changed=changes) for call, changes in changes_by_call.items()}
    compared = SimpleNamespace(patch=SimpleNamespace(entries=entries), counted=counted("test", {G: 1, H: 1}))
    loop = Sighting("queries", "select", path=(Place(F, 2),), times=4)
    assert targets_behind(SimpleNamespace(changed=changed(G, H)), compared, "statement", loop) == suspects


@pytest.mark.parametrize(("changes", "causes"), [((F, G), [F]), ((G, H), [F, G])])
def test_the_only_other_suspect_is_named_only_if_the_sender_is_unchanged(changes, causes):
    line = Weighing(check="test", metric="queries", parent=[1], patch=[5], causes=[Cause(function=F)])
    lead = Lead(line, take=list, is_timed=False, may_block=True, suspects=[G])
    blamed = Search.with_its_causes(SimpleNamespace(changed=changed(*changes)), lead, line)
    assert [cause.function for cause in blamed.causes] == causes


def test_a_function_is_weighed_only_if_every_metric_says_so():
    account = Account([F, G, H], ["time", "leak"])
    account.note_done([F, G, H], "time", "it was timed")
    account.note_done([F, H], "leak", "its call was repeated")
    account.note_gap([F, G], "there is no sandbox", "leak")
    account.take_back([H], "a lead was left", "time")
    line = account.close()
    assert (line.functions, line.gaps) == ([F], {G: {"leak": "there is no sandbox"}, H: {"time": "a lead was left"}})


@pytest.mark.parametrize(("parent", "patch", "is_blocked"), [(2, 250, True), (2, 100, False), (20, 250, False)])
def test_a_gross_slowdown_of_a_short_call_blocks_from_a_smaller_amount(parent, patch, is_blocked):
    limits = with_a_gross_limit(thresholds.TIME)
    samples = confirm_times(noisy(parent, patch, seed=1), limits)
    line = first_line("time", "test", parent, patch, limits)
    line = structs.replace(line, parent=[one.parent for one in samples], patch=[one.patch for one in samples])
    assert Time().judge(line).blocks == is_blocked


@pytest.mark.parametrize(("look_ups", "scans", "is_lost"), [(1, 1, True), (2, 2, True), (5, 1, False)])
def test_a_scan_has_lost_a_bound_unless_it_takes_the_place_of_several_look_ups(look_ups, scans, is_lost):
    def counts_of(shape, times):
        sends = Counter({Send("queries", shape, True, F, 1, "f()"): times})
        return Counts(total=sends, in_one_call=sends)

    before = counts_of("SELECT ... FROM users WHERE email = ?", look_ups)
    after = counts_of("SELECT ... FROM users", scans)
    assert bool(list(lost_bounds(before, after))) == is_lost


@pytest.mark.parametrize(("turns", "expected"), [(0, "argument"), (2, "state")])
def test_a_collection_without_a_turn_comes_before_a_busier_one_that_had_some(turns, expected):
    def tried(name, microseconds):
        outcome = Outcome(microseconds, in_changed_code=microseconds, lines=1, raised="")
        return Tried(Recipe((((Step(False, name),), "equal"),)), outcome, outcome)

    followed = Counter({frozenset([(Step(False, "argument"),)]): turns})
    subject = Subject(None, (), [], None, None, [], followed, waiting=[tried("argument", 2000), tried("state", 1000)])
    assert subject.next_to_follow.recipe.paths_of_collections == [(Step(False, expected),)]


def test_a_read_that_only_tests_of_the_change_send_gets_its_test_even_if_that_is_slow():
    def sending(*reads):
        return NOTHING_SENT._replace(reads_of_sqlite=list(reads))

    tests = [
        counted("quick", {F: 9}, sent=sending("common")),
        counted("slow", {F: 1}, sent=sending("common", "new"), seconds=2),
        counted("old_read", {F: 1}, sent=sending("old")),
        counted("far_from_the_patch", {}, sent=sending("old")),
    ]
    assert chosen_among(tests) == {"quick", "slow"}
