"""Getting seeds from the tests, and hosts for them to run in.

A *seed* is a script as a test made it. A *host* is a pair of forks in the middle of a test (`hosts.py`). A test that
needs a real database runs only once on each tree. Its seeds are the calls that this one run has kept.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from pytest_maremark.costs.cap import Cap
from pytest_maremark.costs.compared_tests import ComparedTests
from pytest_maremark.costs.inside.runs import Run
from pytest_maremark.costs.keeping import kept_in_the_first_run
from pytest_maremark.costs.sessions import SessionPair
from pytest_maremark.record.public import PublicText
from pytest_maremark.session.job import module_of

from . import thresholds
from .choosing import tests_to_record
from .hosts import RANDOM_SEED, Host, Origin, host_of
from .inside.describing import Seeding
from .inside.messages import Seed
from .inside.recording import Recording
from .scripts import parse_script, source_of, with_its_inner_calls


def record_origins(tests: ComparedTests, public: PublicText, cap: Cap) -> list[Origin]:
    """Runs the chosen tests on both trees, and returns their distinct seeds."""
    sessions_by_test = _sessions_by_test(tests)
    counted = tests.comparing.counted
    origins: dict[object, Origin] = {}

    def record(test: str, suspects: tuple[str, ...]) -> list[Seed] | None:
        sessions = sessions_by_test[test]
        seeds = _seeds_of(test, sessions, Recording(tests.trees.path_of(test), any_code_counts=bool(suspects)))
        for seed in seeds or ():
            if len(seed.source) <= thresholds.MOST_CHARACTERS_OF_A_SCRIPT:
                for script in with_its_inner_calls(parse_script(seed.source, public.holds)):
                    key = (source_of(script), test if seed.variables else (seed.module, seed.setting))
                    origins.setdefault(key, Origin(test, seed, script, sessions, suspects))
        return seeds

    others = [cause.function for cause in tests.changed.others]
    unseeded = set(tests.changed.ids)
    without_seeds = []
    refused = 0
    for test in tests_to_record(tests.counted, sessions_by_test):
        if cap.is_reached or refused >= thresholds.MOST_REFUSED_TESTS:
            break
        seeds = record(test, ()) if tests.changed.targets else []
        refused += test in sessions_by_test[test].refused
        if seeds:
            unseeded -= tests.changed.changes_behind(tests.changed.targets).intersection(counted[test].changes)
        elif seeds is not None:
            without_seeds.append(test)

    # A change may count without a call of a changed function: it is a table, or it ran in a fixture or into a cache.
    for test in without_seeds:
        suspects = [change for change in dict.fromkeys([*sorted(counted[test].changes), *others]) if change in unseeded]
        if suspects and not cap.is_reached and refused < thresholds.MOST_REFUSED_TESTS:
            record(test, tuple(suspects))
            refused += test in sessions_by_test[test].refused
    return list(origins.values())


def _seeds_of(test: str, sessions: SessionPair, meter: Recording) -> list[Seed] | None:
    """Returns None unless the test passes on the patch. It may well fail on the parent, but must end there."""
    if test in sessions.never_ended:
        return None
    sessions.passed_on_the_patch.pop(test, None)
    (pair,) = sessions.run_each([Run(test, meter, RANDOM_SEED)], at_once=True)
    seeds: list[Seed] | None = pair.patch.reading if pair else sessions.passed_on_the_patch.get(test)
    return None if test in sessions.never_ended else seeds


def _sessions_by_test(tests: ComparedTests) -> dict[str, SessionPair]:
    """Returns the tests that may run confined, in sessions that have collected their modules already."""
    comparing = tests.comparing
    confined = tests.pairs.confined
    sessions_by_module = dict.fromkeys(confined.modules, confined)
    for compared in comparing.compared.values():
        # Where the patch's version of a module does not load on the parent, the parent's version has been compared.
        if not compared.has_effects and compared.sessions is not confined:
            sessions_by_module[module_of(compared.test)] = compared.sessions
    sessions_by_test = {}
    for test in comparing.counted:
        sessions = sessions_by_module.get(module_of(test))
        if sessions and test not in comparing.barred and test not in sessions.refused:
            sessions_by_test[test] = sessions
    return sessions_by_test


def hosts_for(origins: Sequence[Origin], cap: Cap) -> Iterator[tuple[Host, list[Origin]]]:
    """Yields hosts with the seeds that run there. A seed that names a variable of its test needs its own place.

    The others share a host for each setting. Beyond the limit on hosts, they go to the largest group.
    """
    groups: dict[object, list[Origin]] = defaultdict(list)
    for origin in origins:
        seed = origin.seed
        groups[origin.sessions, (seed.place[:2], origin.test) if seed.variables else seed.setting].append(origin)
    best_first = sorted(groups.values(), key=lambda group: (bool(group[0].seed.variables), -len(group)))
    # Seeds with variables may be the only ones of some function, so a few hosts are kept for them.
    independent = [group for group in best_first if not group[0].seed.variables]
    for group in independent[thresholds.MOST_HOSTS :]:
        independent[0] += [origin for origin in group if origin.sessions is independent[0][0].sessions]
    for group in [*independent[: thresholds.MOST_HOSTS], *best_first[len(independent) :][: thresholds.MOST_HOSTS]]:
        host = None if cap.is_reached else host_of(min(group, key=lambda origin: origin.seed.is_direct))
        if host:
            yield host, group


def hosts_of_tests_that_ran_once(tests: ComparedTests, public: PublicText) -> Iterator[tuple[Host, list[Origin]]]:
    functions: set[str] = set()
    for compared in tests.comparing.compared.values():
        for call in kept_in_the_first_run(compared) if compared.runs_once else ():
            if call.function in functions or len(functions) >= thresholds.MOST_HOSTS:
                continue
            host = Host(call)
            seeds = host.ask(Seeding(call.function))
            if seeds and seeds[0] and seeds[1] and seeds[0].variables == seeds[1].variables:
                functions.add(call.function)
                seed = seeds[1]
                yield host, [Origin(compared.test, seed, parse_script(seed.source, public.holds), sessions=None)]
