"""Every limit of the search of costs, and every bound on its effort, with its reason. Times are in microseconds."""

from typing import NamedTuple

from pytest_maremark.record.events import Rise


class Limits(NamedTuple):
    listed_from: Rise | None
    blocks_from: Rise | None
    also_blocks_from: Rise | None = None
    """A far larger ratio, for which a smaller amount is enough."""

    @property
    def blocking(self) -> list[Rise]:
        return [limit for limit in (self.blocks_from, self.also_blocks_from) if limit]


# What is listed, and what blocks. `maremark_cost_limits` moves these.

TIME = Limits(Rise(1.2, 10), Rise(2, 1_000))
"""For one call. A check or a log line can double a short call, and adds far less than a millisecond."""
GROSS_TIMES_THE_RATIO, GROSS_SHARE_OF_THE_AMOUNT = 20, 0.15
"""A call that takes 40 times as long blocks from 150 µs more, which is still several log lines or checks. What takes
a millisecond on one machine takes a fifth of it on another, and such a slowdown should block on both."""
IMPORT = Limits(Rise(1.1, 5_000), Rise(1.5, 20_000))
"""Users of a command begin to feel 20 ms."""
SENDS = Limits(Rise(1, 1), Rise(2, 3))
"""To block, one line must send one kind of thing this often in one call. Twice may be a look-up and a check."""
MEMORY = Limits(Rise(1.2, 100_000), Rise(2, 1_000_000))
"""In bytes. A needless copy doubles a peak."""
LEAK = Limits(None, Rise(4, 6))
"""In bytes for each call. One more item in a list is 8 bytes."""
GROWTH = Limits(None, Rise(3, 20_000))
"""No test has the larger input, so the bar is higher than for `TIME`."""

# Choosing tests

GOOD_SHARE = 0.5
"""A test that is chosen anyway serves another need too, if it has this share of the best test's count."""
QUICK_TEST_SECONDS, SLOW_TEST_SECONDS = 0.05, 1.0
"""Seconds vary from run to run, so they only sort tests into these three wide classes."""
LEAST_TESTS = 12
"""A small patch gets this many, since other inputs may show what the busiest test does not."""
MOST_TESTS_FOR_PLACES = 24
"""A large application repeats some query in hundreds of places. Those nearest to the patch come first."""
LEAST_REPEATS_OF_A_PLACE = 3
"""As `SENDS` has it. Fewer cannot block."""
TESTS_NEAR_A_CHANGE = 6
"""For a constant, a template or a dependency, which no test is seen to run."""
STEPS_BY_NAME = 4
"""From such a change to a test, through the functions that name it. Beyond that, nearly every test is reached."""
MOST_NAMES, MOST_MODULES_FOR_A_STEP, MOST_NEAR_MODULES = 200, 30, 8
"""These keep that walk from parsing a whole large project."""
MOST_USERS_OF_A_NAME = 40
"""A changed name that more functions have says little about any of them."""
ROUNDS_OF_CHOOSING = 3
"""A chosen test may not pass on the parent. If three for one need do not, the rest seldom do."""
SLOWEST_TESTS, SUSPICIOUS_SECONDS = 2, 0.2
"""So many of the slowest tests that ran a change are tried on the parent, since the patch may be why they are slow."""
DENSEST_TESTS = 6
"""So many more are compared for a changed function that became far slower, and doubled no call so far."""
LEAST_SECONDS_OF_A_DENSE_TEST = 0.0015
"""A shorter test cannot hold a call that gained a millisecond."""

# Comparing

MOST_PROFILED_CALLS = 300_000
"""For one test. The profiler makes a call about ten times slower, so this takes about a second."""
EFFORT, EFFORT_FOR_EACH_TEST = 3_000_000, 3_000
"""In profiled calls, for all chosen tests together. It grows with the suite, whose own time grows too."""
EFFORT_OF_A_RUN = 10_000
"""pytest's own work and a test's fixtures take about as long as this many profiled calls."""
CALLS_OF_A_LONG_LOOP = 3_000
"""From a test, within its profile. Each then has under 100 calls below it, and a meter takes as long as those."""
MOST_PEAKS_OF_A_FUNCTION = 100
"""A changed function's own peak is read on this many calls in one test. Reading one is slower than most calls."""
PATIENCE, LEAST_PATIENCE_SECONDS = 30, 60
"""A run is given up after this many times its seconds in the user's run, and this long at least."""

# Leads

MORE_CALLS = Rise(1.15, 5)
"""Counts repeat: in nine ordinary commits, no test's calls moved by more than 1%."""
MANY_MORE_CALLS = Rise(1.5, 100)
"""Calls that rose so much bear a slower time out, so it needs no second process."""
TIME_OF_ONE_LOOK = Rise(1.5, 10)
"""One pair of times differs by less in most cases, and a slowdown that blocks is well past it."""
SLOWER_FIRST_RUN = Rise(3, 5_000)
"""Following such a lead takes new processes, and one machine's speed varies by about two times."""
LONGER_WAIT = Rise(3, 100_000)
"""For a test with effects, where the processor was idle. A server on a busy machine can be tens of ms late."""
HIGHER_PEAK = Rise(1.1, 50_000)
"""A first run also fills caches, which can hide part of a rise."""
MORE_MODULES = Rise(1, 3)
"""An import that loads this many more modules is timed, whatever one look says."""
SLOWER_IMPORT = Rise(1.3, 10_000)
"""Without such modules, one look at an import must be this far past its noise."""
MOST_IMPORTS = 6
"""Each takes two new processes."""
FOREIGN_TIME_THAT_MATTERS = 200
"""Less time in mocks, fakes and log handlers than this cannot bring a call near `TIME`'s limit."""
SHORT_SPAN = 5
"""Opening a span takes a good part of one so short."""
MOST_BLOCKING_LEADS, MOST_LISTED_LEADS = 20, 6
"""For each metric. A reviewer reads no more."""
LONGEST_TEST_TO_LIST, LONGEST_PROFILE_TO_LIST = 100_000, 500_000
"""A rise that cannot block is not worth repeating a longer test for. The second is as the profiler sees it."""
CALLS_WORTH_TELLING = Rise(2, 1)
"""A finding names a function that now runs this much more often."""

# Confirming

COUNTED_PAIRS = 2
"""What is counted must repeat once."""
TIMED_PAIRS = (2, 3, 9, 21)
"""The sizes at which times are judged. Two can only drop a lead; of nine, one at each end may be an outlier."""
LEAST_PAIRS_OF_TIMES = 3
"""With fewer, their range says nothing."""
FAR_PAST_THE_LIMIT = 1.5
"""Three pairs are enough to block if all are past the limit by this factor."""
LONG_SAMPLE = 200_000
"""Three pairs are also enough of calls so long, since short disturbances average out in each."""
MOST_NEW_PROCESSES = 2
"""One of these must bear a blocking time out, since all runs in one process share the luck of its memory."""
LEAST_TIME = 1.0
"""A call that a cache answers takes no time that we can see."""
SHARE_THAT_MATTERS = 0.05
"""In records of 0.2, an inner function blocks if it adds this much to the call around it."""

# Blaming

MOST_SUSPECTS = 12
"""Each is measured by itself."""
PAIRS_FOR_A_SUSPECT = 3
"""The quickest of these counts, since noise only adds time."""
LEAST_SHARE_OF_A_CAUSE, NEARLY_THE_LARGEST_SHARE = 0.3, 0.6
"""A cause holds the first share of the rise, and the second of what the worst suspect holds."""

# Keeping calls

LEAST_TESTS_TO_KEEP_CALLS_OF, LEAST_KEPT_CALLS, MOST_KEPT_CALLS = 6, 10, 24
"""A patch of many functions gets one call for each, up to the last number. Each is a process on both trees."""
CALLS_OF_A_LARGE_TEST = 25_000
"""Keeping a call takes three more runs of its test, so a smaller test is preferred."""
KEPT_CALLS_OF_A_FUNCTION, KEPT_TESTS = 4, 2
"""Whole tests are kept too, for a leak that no single call shows."""
SECONDS_TO_FORK = 2
"""Two forks of a process of several gigabytes take a tenth of this. One that takes so long is stuck."""
MOST_CALLS_SEEN = 3_000
"""In one test, as candidates."""
QUICK_CALL, TELLING_SIZE = 3_000, 300
"""A quicker call is no better as a start, and neither is a larger argument."""

# Leaks

FIRST_REPEATS, FIRST_REPEATS_SECONDS = 512, 0.03
"""A first look. Its rates are for each call, so fewer repeats of a slow call show the same."""
THOROUGH_REPEATS, THOROUGH_REPEATS_SECONDS = 40_000, 4
"""A cache with a bound fills up and then stays level. Few bounds are larger."""
RUNS_OF_A_LEAKING_TEST = 5
"""What stays must grow after each."""

# Growth

RECIPES_IN_A_BATCH = 12
"""They share one fork."""
BATCHES, FOLLOWED_RECIPES = 30, 14
"""For a whole patch, of small calls. Each call gets one batch in any case."""
CALLS_IN_A_SMALL_CALL = 4_000
"""A batch of a call with more calls under it counts for several."""
BATCHES_BETWEEN_FOLLOWING = 2
"""The most promising recipe is followed after so many, so that an early finding saves the rest."""
MOST_FOLLOWED_LEADS = 24
"""Recipes on which the patch is already behind are followed beyond `FOLLOWED_RECIPES`."""
BATCHES_BEFORE_VARIANTS, BATCHES_BEFORE_GIVING_UP, LEAST_PROMISE = 3, 10, 100
"""Likely recipes come first. A change that no larger input makes busier than this is given up."""
TRIAL_SECONDS, STEP_SECONDS = 0.15, 2.5
"""A trial of a batch, or at a larger size, is ended after so long. Time spent waiting for a core does not count."""
LARGEST_SIZE = 2**19
"""In characters or items. Users' inputs are seldom larger, and making one takes a tenth of a second."""
PROCESS_BIAS = 1.1
"""All trials of one tree are forks of one process, and share the luck of its memory."""
MOST_PATTERNS, BATCHES_FOR_A_PATTERN = 12, 12
"""Of changed regular expressions, which are tried by themselves."""
