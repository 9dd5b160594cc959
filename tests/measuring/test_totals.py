"""When the total time, and not the median, gives the verdict."""

from msgspec import structs

from pytest_maremark.measuring.statistics.verdicts import judge
from tests.records import observations


def test_a_total_that_is_surely_slower_overrules_a_median_on_the_margin():
    baseline = observations("c", "f", 100, pairs=14, blocks=20)
    other = observations("c", "f", 102, pairs=14, blocks=20)
    assert judge(baseline, other, margin=0.02, error_rate=0.05).verdict == "inconclusive"

    # One call in 20 adds 6% to the total, which is less than `HIDDEN_COST`.
    other[::20] = [structs.replace(line, elapsed_us=line.elapsed_us + 120) for line in other[::20]]
    judgement = judge(baseline, other, margin=0.02, error_rate=0.05)

    assert (judgement.verdict, judgement.basis) == ("slower", "total")
