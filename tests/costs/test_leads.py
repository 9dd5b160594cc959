"""Following leads, in this process and with readings that are given."""

import math

from pytest_maremark.costs import thresholds
from pytest_maremark.costs.account import Account
from pytest_maremark.costs.cap import Cap
from pytest_maremark.costs.changed_code import ChangedCode, Target
from pytest_maremark.costs.confirming import Sample
from pytest_maremark.costs.leads import Lead, Search, first_line
from pytest_maremark.costs.metrics.time import Time
from pytest_maremark.record.events import Cause

FUNCTION = "lib.py::f"
PARENT_US = 5000


def lead_of(test, *, first_ratio, true_ratio):
    """Returns a lead that may block. Every reading after its first has the true ratio."""
    return Lead(
        line=first_line("time", test, PARENT_US, first_ratio * PARENT_US, thresholds.TIME),
        take=lambda count: [Sample(PARENT_US, true_ratio * PARENT_US)] * count,
        is_timed=True,
        may_block=True,
        suspects=[FUNCTION],
    )


def findings_of(*leads):
    """Follows the leads, and returns for the test of each reported line whether it blocks."""
    reported = []
    target = Target(Cause(function=FUNCTION), (frozenset(), frozenset()))
    search = Search(
        changed=ChangedCode({FUNCTION: target}),
        changed_text=None,
        index=None,
        code_paths=(),
        loop_lines=None,
        comparing=None,
        alone=None,
        counted={},
        compared=[],
        account=Account([FUNCTION], ["time"]),
        cap=Cap(None, math.inf),
        settings=[],
        importer=None,
        public=None,
        benchmark_for=None,
        function_at=None,
        emit=reported.append,
    )
    search.follow_each(Time(), leads)
    return {line.check: Time().judge(line).blocks for line in reported}


def test_a_first_reading_counts_only_if_fresh_ones_bear_it_out():
    disturbed = lead_of("test_a", first_ratio=4, true_ratio=1)
    slower = lead_of("test_a", first_ratio=4, true_ratio=4)

    assert findings_of(disturbed) == {}
    assert findings_of(slower) == {"test_a": True}


def test_a_finding_that_is_only_listed_does_not_explain_a_lead_that_may_block():
    a_little_slower = lead_of("test_a", first_ratio=5, true_ratio=1.4)
    much_slower = lead_of("test_b", first_ratio=4, true_ratio=4)

    assert findings_of(a_little_slower, much_slower) == {"test_a": False, "test_b": True}
