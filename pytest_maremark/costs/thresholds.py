"""The one table of the search of costs: every limit, threshold and bound on effort, each with its reason.

A time is in microseconds, unless its name says seconds. A `Rise` is a ratio with an amount, and a cost must pass both.
The sections follow the steps of the search.

The terms are those of `__init__.py`, and for growth those of `enlarging/__init__.py`. Above all, a *lead* is a cost
that a first reading shows to differ, and a *target* is a function that the patch changed or affects.
"""

from typing import NamedTuple

from pytest_maremark.record.events import Rise


class Limits(NamedTuple):
    """The rises from which a metric's cost is listed, and from which it blocks. None turns either off."""

    listed_from: Rise | None
    blocks_from: Rise | None
    also_blocks_from: Rise | None = None
    """This is a far larger ratio, for which a smaller amount is enough."""
    only_listed_since: str = ""

    def only_listing(self, since: str) -> "Limits":
        """Returns limits under which no rise blocks. The verdict gives `since` as the reason."""
        return Limits(self.lowest, None, only_listed_since=since)

    @property
    def in_force(self) -> list[Rise]:
        return [limit for limit in (self.listed_from, *self.blocking) if limit]

    @property
    def blocking(self) -> list[Rise]:
        return [limit for limit in (self.blocks_from, self.also_blocks_from) if limit]

    @property
    def lowest(self) -> Rise:
        """The rise from which there is any finding."""
        return self.listed_from or self.blocks_from or Rise()


# What is listed, and what blocks. `maremark_cost_limits` moves these.

TIME = Limits(Rise(1.2, 10), Rise(2, 1_000))
"""These are for one call. A check or a log line can double a short call, and adds far less than a millisecond."""
GROSS_TIMES_THE_RATIO = 20
"""A slowdown is gross from this many times `TIME`'s blocking ratio, which makes 40 times as long. What takes a
millisecond on one machine takes a fifth of it on another, and such a slowdown should block on both."""
GROSS_SHARE_OF_THE_AMOUNT = 0.15
"""A gross slowdown blocks from this share of `TIME`'s amount. That is 150 µs, or still several log lines or checks."""
IMPORT = Limits(Rise(1.1, 5_000), Rise(1.5, 20_000))
"""Users of a command begin to feel 20 ms."""
SENDS = Limits(Rise(1, 1), Rise(2, 3))
"""To block, a loop must make three look-ups in one call. Two may be a look-up and a check."""
ROWS = Limits(Rise(2, 2), Rise(2, 2))
"""One row more may only be the one that tells whether there is a next page."""
STALL = Limits(Rise(1.5, 10_000), Rise(2, 20_000))
"""A loop that is held for 20 ms at a time serves no more than 50 requests in a second."""
MEMORY = Limits(Rise(1.2, 100_000), Rise(2, 1_000_000))
"""The amounts are in bytes. A needless copy doubles a peak."""
LEAK = Limits(None, Rise(4, 6))
"""The amount is in bytes for each call. One more item in a list is 8 bytes."""
GROWTH = Limits(None, Rise(3, 20_000))
"""No test has the larger input, so the bar is higher than for `TIME`."""

# The cap

SHARE_OF_THE_TIME_TO_A_DEADLINE = 0.5
"""The search may take this share. The rest is kept back, since a lead that may block is followed to its end."""
SECONDS_TO_START_A_SEARCH = 2
"""With no more than this left before a deadline, the search gets no time, since its sessions must first start."""

# Aiming

MOST_USERS_OF_A_NAME = 40
"""So many functions become targets for naming a changed statement. A name that more have says little about any."""

# Choosing tests

GOOD_SHARE = 0.5
"""A test that is chosen anyway serves another need too, if it has this share of the best test's count."""
QUICK_TEST_SECONDS = 0.05
"""A test is quick up to this. Seconds vary from run to run, so they only sort tests into three wide classes."""
MOST_TESTS_COMPARED_IN_PART = 3
"""Of the tests that fail an assertion on the parent, so many have their calls kept all the same."""
SLOW_TEST_SECONDS = 1.0
"""A test is slow beyond this. It is chosen last, and runs only once on each tree unless it shows a lead."""
LEAST_TESTS = 12
"""A small patch gets this many tests, since other inputs may show what the busiest test does not."""
MOST_TESTS_FOR_PLACES = 24
"""A large application repeats some query in hundreds of places. Those nearest to the patch come first."""
LEAST_REPEATS_OF_A_PLACE = 3
"""A place needs a test from so many repeats in one call. Fewer block only on more rows, as `SENDS` has it."""
TESTS_NEAR_A_CHANGE = 6
"""So many are chosen by name for a constant, a template or a dependency, which no test is seen to run."""
STEPS_BY_NAME = 4
"""The walk from such a change, through the functions that name it, ends here. Beyond, nearly every test is reached."""
MOST_NAMES = 200
"""That walk also ends once it has so many names, which keeps it from parsing a whole large project."""
MOST_MODULES_FOR_A_STEP = 30
"""Each of its steps parses at most so many modules of the code, for the same reason."""
MOST_NEAR_MODULES = 8
"""Only so many modules of tests are parsed to rank their single tests, for the same reason."""
ROUNDS_OF_CHOOSING = 3
"""A chosen test may not pass on the parent. If three for one need do not, the rest seldom do."""
SLOWEST_TESTS = 2
"""So many of the slowest tests that ran a change are tried on the parent, since the patch may be why they are slow."""
SUSPICIOUS_SECONDS = 0.2
"""A test must have taken longer than this in the user's run to be one of those."""
SHARE_OF_A_QUICKER_PARENT = 0.5
"""Such a test is compared if it takes less than this share of those seconds on the parent."""
DENSEST_TESTS = 6
"""So many more tests are compared for a changed function that became far slower, and has doubled no call so far."""
LEAST_SECONDS_OF_A_DENSE_TEST = 0.0015
"""A shorter test cannot hold a call that gained a millisecond."""

PARENTS_TESTS_FOR_A_LOOP = 3
"""So many of the parent's own tests are asked whether a loop of look-ups is old."""
REMOVED_TESTS_FOR_A_LOOP = 12
"""More are asked where the patch has renamed its tests, since a name says little of which one had the loop."""
MOST_TESTS_FOR_THE_PATCH_ALONE = 12
"""So many tests that cannot run on the parent are watched for stalls on the patch."""

# Comparing

MOST_PROFILED_CALLS = 300_000
"""One test's profile ends here. The profiler makes a call about ten times slower, so this takes about a second."""
EFFORT = 3_000_000
"""All chosen tests together may make so many profiled calls."""
EFFORT_FOR_EACH_TEST = 3_000
"""They may make so many more for each test of the suite, whose own time grows with its size too."""
EFFORT_OF_A_RUN = 10_000
"""pytest's own work and a test's fixtures take about as long as this many profiled calls."""
CALLS_OF_A_LONG_LOOP = 3_000
"""A test that fills its profile with more calls into the project than this is a long loop. Each then has under 100
calls below it, and a meter takes as long as those."""
MOST_PEAKS_OF_A_FUNCTION = 100
"""A changed function's peak is read on this many calls in one test. Reading one is slower than most calls."""

# Sessions

PATIENCE_FOR_A_RUN = 30
"""A run is given up after this many times its seconds in the user's run, which leaves room for the meter."""
LEAST_PATIENCE_SECONDS = 60
"""These seconds are added to that, so that a pause of the machine does not end a quick test."""
PATIENCE_FOR_A_NEW_TEST = 3
"""On the parent's code, a new or edited test gets only this many times as long as it took on the patch.

It may be the test of an endless loop that the patch mends, and such a loop can fill a gigabyte in a few seconds.
"""
LEAST_PATIENCE_FOR_A_NEW_TEST_SECONDS = 3
"""These seconds are added to that. A test that is given up too early only makes way for another."""
SECONDS_TO_SEND_A_LABEL = 10
"""A process that has called the gate must say within this time who it is, so that it cannot hold up the others."""
MOST_FAILED_TESTS_TO_CONFIRM = 3
"""So many of the tests that failed only while they were weighed are run again, since each takes several sessions."""
MOST_SESSIONS_FOR_A_FAILURE = 8
"""Such a test runs in up to so many plain sessions on each tree, since it may fail only now and then."""

# Leads

MORE_CALLS = Rise(1.15, 5)
"""Calls have moved from here on. Counts repeat: in nine ordinary commits, no test's calls moved by more than 1%."""
MANY_MORE_CALLS = Rise(1.5, 100)
"""Calls that rose so much bear a slower time out, so it needs no second process."""
TIME_OF_A_FIRST_READING = Rise(1.5, 10)
"""One pair of times differs by less in most cases, and a slowdown that blocks is well past it."""
SLOWER_FIRST_RUN = Rise(3, 5_000)
"""Following a lead of a first run takes new processes, and one machine's speed varies by about two times."""
LONGER_WAIT = Rise(3, 100_000)
"""This is for a test with effects whose processor was idle. A server on a busy machine can be tens of ms late."""
SHARE_OF_A_RISE_THAT_IS_WORK = 0.5
"""A test has worked, and not only waited, if its processor time has gained more than this share of a rise."""
HIGHER_PEAK = Rise(1.1, 50_000)
"""A peak in bytes is a lead from here on. A first run also fills caches, which can hide part of a rise."""
LONGER_STEP = Rise(2, 15_000)
"""The longest step of an event loop is a lead from here on. Under the profiler it is longer than it really is."""
MORE_LONG_STEPS = Rise(1.4, 50_000)
"""This is the same for the sum of all long steps, which is steadier."""
MOST_TESTS_FOR_HOLDS = 2
"""So many tests are followed for a long hold. Most tests of one patch show the same one."""
MOST_CHARACTERS_OF_A_SHAPE = 300
"""A finding shows so much of a statement, a request or a command."""
MOST_CHANGED_STATEMENTS = 50
"""The record lists so many. A new column changes a statement or two for each place that uses its table."""
MOST_BYTES_OF_A_SOURCE = 1_000_000
"""A larger changed file is data, and its lines are not compared."""
FOREIGN_TIME_THAT_MATTERS = 50
"""Less time in mocks and fakes than this cannot bring a call near the amount of a gross slowdown."""
SHORT_SPAN = 5
"""Opening a span takes a good part of one so short."""
MOST_BLOCKING_LEADS = 20
"""Each metric follows so many leads that may block. A reviewer reads no more."""
MOST_LISTED_LEADS = 6
"""Each metric follows so many leads that can only be listed, for the same reason."""
LONGEST_TEST_TO_LIST = 100_000
"""A rise that cannot block is not worth repeating a longer test for."""
LONGEST_RUN_TO_LIST = 250_000
"""A test that takes longer with its fixtures is repeated for such a rise only if its calls have risen by half."""
LONGEST_PROFILE_TO_LIST = 500_000
"""This is `LONGEST_TEST_TO_LIST` for a time that the profiler has measured."""

# Imports

MORE_MODULES = Rise(1, 3)
"""An import that loads this many more modules is timed, whatever its first reading says."""
SLOWER_IMPORT = Rise(1.3, 10_000)
"""Without such modules, the first reading of an import must be this far past its noise."""
MOST_IMPORTS = 6
"""So many modules are imported. Each takes two new processes."""
SECONDS_BETWEEN_POLLS_OF_AN_IMPORT = 0.005
"""The gate checks this often whether an importing process has ended or was refused something."""

# Confirming and judging

COUNTED_PAIRS = 2
"""What is counted must repeat once."""
TIMED_PAIRS = (2, 3, 9, 21)
"""Times are judged at these numbers of pairs. Two can only drop a lead; of nine, one at each end may be an outlier."""
LEAST_PAIRS_OF_TIMES = 3
"""With fewer pairs, their range says nothing."""
FAR_PAST_THE_LIMIT = 1.5
"""Three pairs are enough for a verdict if all are past the limit by this factor."""
LONG_SAMPLE = 200_000
"""Three pairs are also enough of calls so long, since short disturbances average out in each."""
MOST_NEW_PROCESSES = 2
"""One of these must bear a blocking time out, since all runs in one process share the luck of its memory."""
ERROR_RATE_OF_AN_INTERVAL = 0.05
"""The interval around a median is the usual one of 95%."""
LEAST_TIME = 1.0
"""A shorter time counts as this in a ratio. A call that a cache answers takes no time that we can see."""
DECIMALS_OF_A_COUNTED_RATIO = 1
"""A ratio of counts may be rounded up to its limit, since a copy of something doubles a cost only nearly: a few bytes
of it stay as they were."""
SHARE_OF_A_COST_THAT_MOVED = 0.5
"""A cost has only moved if the rest of the test went the other way by more than this share of it."""
SHARE_LEFT_BY_A_MOVE = 0.5
"""A rise in one call or file has moved there from the others if all together show less than this share of it."""
SHARE_THAT_MATTERS = 0.05
"""In records of version 0.2, an inner function blocks if it adds this share to the call around it."""
RATIO_IN_PLACE_OF_ZERO = 1e-9
"""Findings are ranked by their ratio or its inverse, and a cost that fell to nothing must have an inverse too."""

# Blaming and evidence

MOST_SUSPECTS = 12
"""So many changed functions are suspected of one rise. Each is measured by itself."""
PAIRS_FOR_A_SUSPECT = 3
"""The quickest of these counts, since noise only adds time."""
LEAST_SHARE_OF_A_CAUSE = 0.3
"""A suspect must hold this share of a rise to be named, so that a bystander's noise is not."""
NEARLY_THE_LARGEST_SHARE = 0.6
"""It must also hold this share of what the worst suspect holds, which may be only its caller."""
CALLS_WORTH_TELLING = Rise(2, 1)
"""A finding names a function that runs this much more often on the patch."""
MOST_NAMED_MODULES = 6
"""A finding names so many of the modules that an import has gained, which keeps its evidence short."""
MOST_LINES_TO_PASTE = 10
"""In place of a longer benchmark, the user is told to mark the test as one."""

# Keeping calls

LEAST_TESTS_TO_KEEP_CALLS_OF = 6
"""Calls are sought in one test for each target, and in this many at least, so that a small patch has several inputs."""
LEAST_KEPT_CALLS = 10
"""A small patch gets this many calls, for the same reason."""
MOST_BUSIER_TARGETS = 2
"""So many changed functions that make more calls get a call of their own, where other changed code calls them."""
MOST_KEPT_CALLS = 24
"""A patch of many functions gets one call for each, up to this number. Each is a process on both trees."""
KEPT_CALLS_OF_A_FUNCTION = 4
"""One function gets at most so many of those calls, which leaves room for the others."""
KEPT_TESTS = 4
"""So many whole tests are kept too, to enlarge the state that they build, and for a leak that no single call shows."""
MORE_CALLS_IN_AN_UNCHANGED_FUNCTION = Rise(1.5, 20)
"""In reported regressions, the calls under one function rose by 1.55 times or more."""
MOST_UNCHANGED_FUNCTIONS = 3
"""So many of those get a kept call. Most of them are each other's callers."""
MOST_CALLS_IN_PLACE = 2
"""So many calls that hang in a fork are searched in the sessions themselves. Each needs new sessions."""
CALLS_OF_A_LARGE_TEST = 25_000
"""Keeping a call takes three more runs of its test, so a test with fewer profiled calls than this is preferred."""
MOST_CALLS_SEEN = 3_000
"""Only the first so many calls of a test are candidates, since each is measured."""
QUICK_CALL = 3_000
"""A quicker call than this is no better as a start."""
LARGE_ENOUGH_ARGUMENTS = 300
"""Arguments with more characters or items than this are no better as a start either."""
SECONDS_TO_FORK = 2
"""Two forks of a process of several gigabytes take a tenth of this. One that takes so long is stuck."""
SECONDS_FOR_FORKS_TO_CONNECT = 10
"""A kept call is given up if its forks have not both called the gate after so long."""

# More rows in a test's database

MOST_SUSPECT_READS = 16
"""So many of the reads that the patch adds are tried with more rows. Each takes several runs of its test."""
READS_BEFORE_A_LOOP = 3
"""A loop goes through the rows of one of the last so many reads. The others are mostly of the user and the session."""
COPIES_FOR_A_LOOP = 9
"""Each row gets so many copies. One look-up then becomes ten, which is well past `SENDS` and still quick."""
COPIES_FOR_A_BOUND = 299
"""Here one row becomes 300, which is more than twice the longest usual page."""
PATIENCE_FOR_MORE_ROWS = 10
"""A trial gets this many times its test's seconds in the user's run, and `STEP_SECONDS` more."""
MOST_COPIED_ROWS = 3_000
"""A test that has many rows already gets fewer copies, since a mapper takes about a second for so many."""

# Leaks: repeating a call

WARM_UP_REPEATS = 3
"""The call is made so often before memory is traced, since what fills only once is no leak."""
FIRST_REPEATS = 512
"""The first reading makes the call so many times."""
FIRST_REPEATS_SECONDS = 0.03
"""It makes fewer if they would take longer. Its rates are for each call, so fewer repeats show the same."""
THOROUGH_REPEATS = 40_000
"""A lead is confirmed by so many. A cache with a bound fills up and then stays level, and few bounds are larger."""
THOROUGH_REPEATS_SECONDS = 4
"""A slow call gets only as many of those as fit in this time."""
PATIENCE_FOR_REPEATS = 20
"""A trial is given up after this many times the seconds that it means to take, and `STEP_SECONDS` more."""
STRETCHES_OF_THOROUGH_REPEATS = 16
"""The memory is read so often, to see whether something empties it. This must be a multiple of four."""
TIMES_THE_FIRST_STRETCH = 2
"""A later stretch ends early if it takes this many times as long as the first was meant to."""
LEAST_REPEATS_IN_A_STRETCH = 3
"""Even a slow call is made so often between two readings, so that there is a rate to read."""
MOST_WORDS_TO_VARY = 4
"""So many of a text's last words are tried as the one that differs between repeats, until the call takes it."""
NOISE_BYTES = 512
"""Memory that moves by no more than this between two readings counts as level."""
NOISE_BYTES_OF_A_CALL = 32
"""The same holds for so much for each call, if that is less. The smallest objects take about as much."""
MOST_TESTS_REPEATED_FOR_LEAKS = 2
"""So many whole tests are repeated with their fixtures, for the changes that no single call can show a leak of."""
FIRST_RUNS_FOR_A_LEAK = 2
"""What outlives such a test is a lead if it has grown in so many runs in a row."""
RUNS_IN_A_STRETCH = 4
"""Each sample that confirms it is the rise over so many runs."""
SECONDS_FOR_THREADS_TO_END = 2
"""Threads that end by themselves within this time are no leak."""
RUNS_OF_A_LEAKING_TEST = 5
"""The whole test runs so many times, and what stays must grow after each."""

# Leaks: blaming a line

FRAMES_OF_AN_ALLOCATION = 20
"""A traceback has so many frames, to reach from a library's allocation up to the project's line."""
LEAST_REPEATS_TO_BLAME = 12
"""Even a slow call is made so often, so that what each call leaves stands out from what is allocated once."""
MOST_REPEATS_TO_BLAME = 400
"""A quick call is made no more often than this, since deep tracebacks make every allocation slow."""
BLAMING_SECONDS = 1.5
"""Between those two numbers, the repeats end after so long."""
PATIENCE_FOR_BLAMING_SECONDS = 20
"""That trial is given up after so long."""
ALLOCATED_BYTES_FOR_A_CALL = 4
"""A line is named as the one that allocates only if it has left so much for each call."""
CONTAINER_BYTES_FOR_A_CALL = 6
"""A block with so much for each call may be a container that grows. One more item in a list is 8 bytes."""
MOST_BLOCKS_OF_A_CONTAINER = 2
"""More blocks of one size from one traceback are taken for items, and not for their container."""
CACHE_ENTRIES_FOR_A_CALL = 0.5
"""A cache without a bound is named as the keeper if it has gained so many entries for each call."""
FOREIGN_BYTES_FOR_A_CALL = 7
"""If a test or a library has kept so much for each call, it may be what holds the project's objects."""
FOREIGN_NOISE_BYTES = 10 * NOISE_BYTES
"""It must have kept this much on top, since that sum is over all files."""
DEPTH_OF_AN_ARGUMENT = 4
"""Containers that the call may fill are sought through so many levels of its arguments."""
MOST_VALUES_AT_ONE_DEPTH = 10_000
"""That search takes so many values to the next level, so that a large argument does not make it slow."""

# Growth: effort

RECIPES_IN_A_BATCH = 12
"""So many recipes are sent together, and may share one fork."""
BATCHES = 30
"""A whole patch gets so many batches of small calls. Each call gets one batch in any case."""
FOLLOWED_RECIPES = 14
"""A whole patch gets so many recipes of small calls followed. Each call gets one followed in any case."""
MOST_FOLLOWED_LEADS = 24
"""Recipes on which the patch is already behind are followed beyond `FOLLOWED_RECIPES`, up to this total."""
SHARE_OF_THE_EFFORT_FOR_STATE = 0.25
"""Whole tests get this share of those batches and recipes, on top of it. They have few recipes, and long trials."""
SHARE_OF_THE_EFFORT_IN_PLACE = 0.5
"""Each call that is searched in the sessions themselves gets this share."""
LONG_TRIAL = 200_000
"""A recipe that was followed up to a trial of this length has taken seconds, where most take a fifth of one."""
WEIGHT_OF_A_LONG_FOLLOWING = 5
"""It counts as so many recipes. Otherwise a patch that is a constant factor behind on all of them takes minutes."""
CALLS_IN_A_SMALL_CALL = 4_000
"""A batch or a followed recipe counts once more for each so many calls under its call."""
BATCHES_BETWEEN_FOLLOWING = 2
"""The most promising recipe is followed after so many batches, so that an early finding saves the rest."""
SHARE_OF_BATCHES_WITH_A_LEAD = 3
"""A call that has shown a lead gets this many times the effort of one that has not."""
BATCHES_BEFORE_VARIANTS = 3
"""Variants of a call's best recipes begin after so many batches, since the likely recipes come first."""
RECIPES_TO_VARY = 3
"""So many of a call's recipes count as its best."""
VARIANTS_OF_A_RECIPE = 2
"""Each of them gets so many variants in a batch, which leaves half of the batch for new recipes."""
BATCHES_BEFORE_GIVING_UP = 10
"""After so many batches, a call is given up if no larger input has made the change busy."""
LEAST_PROMISE = 100
"""A recipe makes the change busy if it has this promise, which is roughly in microseconds."""
MOST_WAITING_RECIPES = 40
"""A call keeps so many of its tried recipes for following, which is more than the effort allows to be followed."""
TRIAL_SECONDS = 0.15
"""A trial of a batch is ended after so long. Time spent waiting for a core does not count."""
SHARE_OF_WORK_IN_A_HANG = 0.1
"""A trial that was ended has hung, and was not just slow, if it has computed for less than this share of its time."""
STEP_SECONDS = 2.5
"""Any other trial, such as one at a larger count, is ended after so long at the latest."""

# Growth: finding slots

MOST_SLOTS = 24
"""A call keeps so many slots, the nearest first, since each brings its recipes."""
MOST_STEPS_TO_A_SLOT = 4
"""A path has at most so many steps, with its parameter, which keeps the search out of an object's far relations."""
MOST_VALUES_SEARCHED_FOR_SLOTS = 50 * MOST_SLOTS
"""The search goes no deeper once it has come upon so many values, so that a large object does not make it slow."""
MOST_VALUES_INSIDE_A_VALUE = 24
"""It takes so many items and attributes of any one value, so that a wide one leaves room for the others."""
SEARCHED_ITEMS_OF_A_DICT = 6
"""A dict may be a record, whose first few values differ in kind."""
SEARCHED_ITEMS_OF_A_TUPLE = 4
"""A tuple may be a record too."""
SEARCHED_ITEMS_OF_A_LIST = 1
"""The first item of a list stands for all."""
DEPTH_OF_PARTS_THAT_AGREE = 8
"""Arrays of one length are sought so deep. A dataset keeps one in a variable, in an adapter, in a dictionary."""
MOST_PARTS_THAT_AGREE = 5_000
"""That search ends after so many values, so that a large object does not make it slow."""
MOST_SHARED_LENGTHS = 3
"""So many lengths of a call's arrays are each enlarged."""
MOST_REPEATED_STATEMENTS = 6
"""The first so many statements of a test are each repeated. They fill one batch."""
MOST_CHARACTERS_OF_A_SLOT = 1500
"""Only this much of a text is sent to the gate, and recipes are cut from that."""

# Growth: making inputs

STRIDE_BETWEEN_COPIES = 100
"""The numbers in each copy of a collection's items are this much higher than in the last, so that they are distinct."""
DEPTH_OF_A_VARIANT = 4
"""A copy of an item differs from it down to this depth, which also ends the walk through a cycle."""
FIRST_CHARACTERS = 600
"""A text is first tried at about this size, at which a trial is still quick."""
LEAST_FIRST_REPEATS_OF_A_TEXT = 20
"""A long part is repeated this often all the same, since a few repeats show no growth."""
FIRST_ITEMS = 300
"""A collection is first tried at about this size, at which a trial is still quick."""
FIRST_COUNT = 64
"""A number, a depth of nesting or a series of calls is first tried at this count."""
FIRST_REPEATS_OF_A_STATEMENT = 16
"""A statement of a test is first repeated so often, since it may take milliseconds."""
SMALLEST_COUNT = 2
"""No recipe is tried at a lower count, since it would repeat nothing."""
LARGEST_SIZE = 2**19
"""This is in characters or items. Users' inputs are seldom larger, and making one takes a tenth of a second."""

# Growth: proposing likely recipes. Most of these keep one slot or one family of recipes from filling the batches.

NEAR_RECIPES_FOR_A_FAR_ONE = 5
"""A recipe of a far slot comes after each so many of near slots, so that far ones get a turn too."""
MOST_INNER_COLLECTIONS = 4
"""So many deeper collections are each enlarged together with the outer ones."""
MOST_SLOTS_FOR_SLOW_TEXTS = 4
"""The texts on which a pattern is slow are passed to so many of a call's texts."""
MOST_PLACINGS_OF_SLOW_TEXTS = 36
"""An argument gets so many recipes of those. For a deeper slot, this is divided by the length of its path."""
CHARACTERS_TO_PLACE_A_SLOW_TEXT_IN = 400
"""A slow text is placed before each token in this much of the test's text, and at its end."""
MOST_SLOTS_FOR_LIKELY_TEXTS = 6
"""So many near texts of a call get likely recipes, and so many far ones."""
MOST_LIKELY_TEXTS_OF_AN_ARGUMENT = 400
"""An argument gets so many. For a deeper near slot, this is divided by the square of the length of its path."""
MOST_LIKELY_TEXTS_OF_A_FAR_SLOT = 12
"""A far slot gets only so many, since the changed code does not name it."""
MOST_CHARACTERS_OF_A_REPEATED_TEXT = 200
"""A longer text is not repeated as a whole, and only this much of it leads up to a pump."""
MOST_REPEATED_LINES = 12
"""The first so many lines of a text are each repeated."""
MOST_NUMBERED_NAMES = 6
"""So many names of a repeated text, beside its first, are each tried as the one that must differ."""
MOST_CHARACTERS_OF_A_WORD = 12
"""A string of the changed code is repeated only if it is this short, as a token of an input is."""
MOST_CHARACTERS_OF_A_NAME_TO_REPEAT = 4
"""A longer string that is an identifier is taken for a key or an attribute, and not for a part of an input."""

# Growth: proposing random texts. The chances only mix the forms, so that each of them turns up.

POWER_OF_A_TEXTS_LENGTH = 0.5
"""A text is chosen in proportion to this power of its length, so that a long one does not get every recipe."""
DISCOUNT_FOR_A_STEP = 8
"""Each step of its path makes a text this many times less likely to be chosen."""
STEPS_THAT_NEARNESS_IS_WORTH = 2
"""A near text is chosen as if its path had so many steps fewer."""
CHANCE_OF_A_SLOW_TEXT = 0.4
"""This share of the recipes places a text on which a pattern is slow, if there is one."""
CHANCE_OF_WHOLE_LINES = 0.3
"""A text of several lines is cut at lines with this chance, and otherwise at tokens."""
MOST_UNITS_IN_A_STRETCH = 5
"""A stretch of the test's text has up to so many lines or tokens, and so has the gap before a second one."""
CHANCE_TO_REPEAT_THE_STRETCH = 0.5
"""The repeated piece is such a stretch with this chance, and otherwise a fragment."""
CHANCE_OF_NUMBERED_LINES = 0.7
"""Repeated lines get names that differ with this chance, since lines are often the entries of a table."""
CHANCE_OF_NUMBERED_TOKENS = 0.15
"""Repeated tokens get such names with this chance."""
CHANCE_OF_TWO_STRETCHES = 0.15
"""With this chance a second stretch is repeated too, and the rest of the test's text stays around both."""
CHANCE_OF_TWO_REPEATED_PIECES = 0.3
"""This includes the chance above. In the other cases, the second repeated piece is a fragment."""
CHANCE_OF_CONSECUTIVE_TOKENS = 0.5
"""A fragment is cut from the test's text with this chance, and otherwise mixed from single tokens."""
LENGTHS_OF_CONSECUTIVE_TOKENS = (1, 2, 2, 3, 3, 4, 6, 9)
"""A cut fragment has one of these numbers of tokens. The short ones are the likeliest."""
MOST_MIXED_TOKENS = 3
"""A mixed fragment has up to so many tokens."""
CHANCE_TO_TOGGLE_A_REPEAT = 0.1
"""In a variant of a recipe, the changed piece starts or stops repeating with this chance."""

# Growth: regular expressions

MOST_PATTERNS = 40
"""So many changed regular expressions are tried by themselves. One takes about a twentieth of a second."""
SECONDS_TO_LIST_PATTERNS = 2
"""The trial that lists a process's compiled patterns is ended after so long."""
LEAST_CHARACTERS_TO_RECOGNISE = 3
"""A pattern comes first if it holds a string of the changed code. A shorter string than this would be in most."""
MOST_CHARACTERS_TO_RECOGNISE = 8
"""Only this much of the string's beginning is sought in the pattern, since the rest may have been filled in."""
MOST_CHARACTERS_OF_A_PATTERN = 2000
"""A longer string is not parsed as a pattern, which bounds the time that its pumps take."""
MOST_HARMLESS_REPEATS = 10
"""A repeat with no higher bound than this gets no pump, since it cannot grow with the input."""
MOST_REPEATS_IN_A_SAMPLE = 50
"""A sample has as many repeats as its pattern demands, up to this number, which keeps it short."""
MOST_SAMPLES_OF_A_SEQUENCE = 6
"""A part of a pattern gets so many sample texts, which keeps the pumps of nested parts few."""
MOST_SAMPLES_OF_A_SET = 4
"""A set of characters gets so many, for the same reason."""
MOST_SAMPLES_OF_A_NEGATED_SET = 3
"""A dot or a negated set gets so many, for the same reason."""
MOST_PUMPS = 150
"""One compiled pattern gets so many pumps, and so do all strings of a call's changed code together."""
BATCHES_FOR_A_PATTERN = 12
"""One pattern gets so many batches of matches. A match that takes too long ends its batch."""
MATCHES_IN_A_BATCH = 40
"""So many matches share one fork."""
CHARACTERS_OF_A_MATCH = 500
"""A pump is repeated to about this size. One pass over such a text takes about 10 µs."""
LEAST_REPEATS_IN_A_MATCH = 25
"""A long pump is repeated this often all the same, since a few repeats show no growth."""
SLOW_MATCH = 120
"""A match that takes longer than this has made many passes over its text."""
CLEARLY_SLOW_MATCH = 10 * SLOW_MATCH
"""A slow match that stays below this may have been disturbed, so it is timed once more."""
VERY_SLOW_MATCH = 3000
"""A match that takes longer than this is as good a find as any."""
ENOUGH_VERY_SLOW_MATCHES = 3
"""A pattern gets no further batch once it has so many of those."""
MATCH_SECONDS = 0.03
"""A match is ended after so long, since an exponential one would never end."""
MOST_SLOW_TEXTS = 6
"""So many slow texts of all patterns together are passed to the project's functions."""

REPEATS_OF_A_LONE_PATTERN = (*range(2, 42, 2), 48, 64, 96, 128, 192, 256, 384, 512, 768, 1024)
"""A pattern by itself gets texts of so many repeats in turn. An exponential one is slow within the small steps."""
SLOW_LONE_MATCH = 2_000
"""It has grown enough once a match takes so long. One pass over the longest text takes a twentieth of that."""
LIKENESS_OF_A_MOVED_PATTERN = 0.8
"""A string that is removed elsewhere is an older form of a pattern if they share so many of their characters."""
LONGEST_LONE_MATCH = 200_000
"""A match is ended after so long. One that gets there in one step is exponential."""
MOST_TESTS_FOR_PATTERNS = 3
"""So many tests run once more, to show the patterns that the patch builds at run time."""
TRIES_OF_A_LONE_MATCH = 3
"""A time that is reported is the least of so many."""
SHARE_OF_AN_EARLIER_TEXT = 0.8
"""Its exponent is read against a text of at most this share of the repeats."""
EXPONENT_OF_AN_EXPONENTIAL_PATTERN = 6
"""A time that doubles with each repeat has an exponent of 8 or more where it is read, and few polynomials have 5."""

# Growth: the promise of a recipe at its first count

RATIO_OF_A_RECIPES_LEAD = 1.5
"""A recipe has a lead if the patch takes this many times as long as the parent, and `NOISE_OF_A_TRIAL` more."""
NOISE_OF_A_TRIAL = 100
"""A single short trial may be off by this much."""
TIMES_THE_LINEAR_LINES = 3
"""A recipe also has a lead if it runs this many times the changed lines that linear growth would explain."""
TIMES_THE_PARENTS_LINES = 1.5
"""For that, it must also run this many times the parent's changed lines, or the parent grows alike."""
SHARE_OF_A_BUSY_TIME_AS_A_LEAD = 0.25
"""Such a lead has no difference of times, so it counts as this share of the time in changed code."""
WEIGHT_OF_A_LEAD = 20
"""A microsecond of lead has the promise of so many in changed code, so that leads are followed first."""
DISCOUNT_FOR_MANY_CALLS = 10
"""The busyness of a series of calls is divided by this, since many calls are always busy."""
DISCOUNT_FOR_THE_SAME_KIND = 4
"""A promise is divided by this for each followed recipe of its kind, which would most likely show the same."""
DISCOUNT_FOR_THE_SAME_COLLECTION = 2
"""A recipe without a lead ranks this much lower for each time that its collections were followed, in any call
of its function. An argument in yet another order would otherwise keep the object's state from ever getting a turn."""
DISCOUNT_FOR_THE_SAME_CALL = 1.3
"""It is also divided by this for each followed recipe of its call, so that other calls get a turn."""
LARGEST_DISCOUNT = 300
"""A recipe is not followed once its promise has been divided by this much."""

# Growth: reading a curve. An exponent of 1 is linear growth.

POINTS_OF_A_RATE = 3
"""An exponent is read over the last so many points, and the ratio must rise from each of them to the next."""
LEAST_RATIO_OF_SIZES = 1.01
"""Sizes that are closer count as this far apart, so that a curve of one point has an exponent too."""
RISE_OF_THE_RATIO = 1.15
"""The ratio of the trees' times must grow by this factor in a step. One that levels off does not."""
STEEPER_EXPONENT = 0.5
"""The patch's exponent must exceed the parent's by this much, which is halfway to the next rate."""
NEARLY_CONSTANT = 0.25
"""Linear growth on the patch counts only if the parent's exponent is below this."""
NEARLY_LINEAR = 0.8
"""The patch's exponent must then be above this."""
LINEAR = 0.5
"""Growth is called linear from this exponent on, which is halfway from constant."""
SUPERLINEAR = 1.5
"""Growth is called quadratic from this exponent on, which is halfway from linear."""
CUBIC = 2.5
"""Growth is called cubic from this exponent on, which is halfway from quadratic."""
EXPONENTIAL = 3.7
"""Anything steeper than this exponent is called exponential."""

# Growth: the steps of a followed recipe

MOST_STEPS_OF_A_RECIPE = 40
"""A curve ends at so many points, since small steps would take many more to come to `LARGEST_SIZE`."""
USUAL_STEP = 2.0
"""The count is multiplied by this from one trial to the next."""
LONG_STEP = 4.0
"""It is multiplied by this after a quick trial that shows little, which saves trials."""
QUICK_TRIAL = 2000
"""A trial is quick below this time. It is then too short to measure a constant factor on."""
SLOW_FIRST_TRIAL = 2 * QUICK_TRIAL
"""A recipe with a lead whose first trial took this long is followed from a lower count."""
TIMES_LOWER_FOR_A_SLOW_START = 4
"""That count is so many times lower, so that the first count is the curve's third point."""
POWER_OF_A_STEP_BACK = 0.25
"""After a trial that took too long, the step is raised to this power, so that four new steps make one old."""
SMALLEST_STEP = 1.1
"""A recipe is given up if a step no larger than this takes too long."""
TOO_STEEP_TO_DOUBLE = 3
"""Above this exponent, doubling the count would make the next trial take too long."""
LEAST_TIME_OF_A_STEEP_TRIAL = 1000
"""That holds only once a trial takes longer than this."""
TIMES_AS_LONG_IN_A_STEEP_STEP = 8
"""The step is then lowered until it makes a trial this many times as long."""
FIRST_STEP_SECONDS = STEP_SECONDS / 5
"""The first trial of a followed recipe is ended after so long, since its count is near one that was tried."""
PATIENCE_FOR_A_STEP = 20
"""A later trial is ended after this many times what the last one took."""
LEAST_STEP_SECONDS = 0.4
"""These seconds are added to that, so that a trial after a very quick one is not ended early."""
CLEARLY_BEHIND = 1.5
"""Above this ratio the whole call tells enough, and the changed lines are no longer counted, which slows them."""

# Growth: when to give a followed recipe up. Each patience is the time of a trial after which no larger one follows.

DISCOUNT_FOR_PREPARING = 3
"""The time to make an input counts toward a trial's time too, divided by this."""
PATIENCE_WITHOUT_A_SIGN = 10_000
"""Most recipes show nothing, so they are given up soonest."""
BUSIEST_RECIPES = 3
"""The first so many recipes that are followed for a call get closer attention, even without a lead."""
PATIENCE_FOR_A_BUSY_RECIPE = 30_000
"""Those get this patience, since work inside C may show only at a large size."""
LEAST_TIME_IN_CHANGED_CODE = 200
"""The changed code's curve is read only above this time, since shorter times are mostly noise."""
HINT_OF_STEEPER_CODE = 0.25
"""The changed code is suspicious if its exponent exceeds the parent's by this much."""
HINT_OF_SUPERLINEAR_CODE = 1.25
"""Its exponent must also be above this."""
PATIENCE_FOR_STEEPER_CODE = 100_000
"""Such code gets this patience, since the whole call may show it only later."""
PATIENCE_FOR_SUPERLINEAR_CODE = 400_000
"""It gets this patience if its exponent is above `SUPERLINEAR`."""
BEHIND = 1.3
"""The whole call is suspicious above this ratio, if its curve is still short or has one of the next two hints."""
HINT_OF_A_STEEPER_CALL = 0.2
"""One hint is an exponent that exceeds the parent's by this much."""
HINT_OF_A_SUPERLINEAR_CALL = 1.2
"""The other is an exponent above this."""
PATIENCE_WHEN_BEHIND = 150_000
"""A suspicious call gets this patience."""
FAR_BEHIND = 2
"""Above this ratio a suspicious call is nearing `GROWTH`'s limit, and gets the points for a rate in any case."""
PATIENCE_WHEN_FAR_BEHIND = 600_000
"""It then gets this patience, which is the most."""

# Growth: findings

TIMES_THE_RATIO_OF_AN_INNER_CALL = 3
"""A steady ratio must be this many times `GROWTH`'s in a call that no test makes itself, as users feel only a part."""
LARGEST_SIZE_FOR_A_FACTOR = 2**16
"""A steady ratio counts up to so many characters or items, except in arrays. Beyond, a mere second pass would block."""
MARGIN_ON_THE_PARENT = 1.1
"""A trial is worth confirming if it is past the limit even with the parent's time multiplied by this."""
MARGIN_ON_THE_PATCH = 0.9
"""The patch's time is multiplied by this as well, so that fresh samples are likely to pass the limit too."""
MOST_CONFIRMATIONS_OF_A_RECIPE = 2
"""A recipe is given up once fresh samples have failed so many times to bear it out."""
POINTS_OF_A_REPORTED_CURVE = 4
"""The last so many points are timed anew, and go into the record."""
PAIRS_OF_A_POINT = 2
"""Each is timed in so many pairs. The quickest counts, since noise only adds time."""
TIMES_FURTHER = 4
"""The parent alone is also timed at this many times the last count, since a fixed cost may hide its rate."""
LEAST_FURTHER_SIZE = 2**14
"""That input has at least so many characters or items, at which the parent's rate shows."""
FURTHER_SECONDS = STEP_SECONDS / 3
"""That trial is ended after so long, since it only improves the wording of a finding."""
LOWEST_LIKE_TIME = 0.7
"""A simpler recipe shows the same finding if the patch takes more than this share of the confirmed time."""
HIGHEST_LIKE_TIME = 1.5
"""It must also take less than this many times as long, or the confirmed times would not describe it."""
MOST_CHARACTERS_OF_A_PIECE_TO_LEAVE_IN = 3
"""So short a piece of a text is not worth a trial to see whether it can be left out."""
MOST_CHARACTERS_OF_A_PIECE_TO_SHOW = 60
"""A longer piece loses its middle in a finding's evidence, which keeps that short."""
MOST_CHARACTERS_OF_A_PIECE_TO_PASTE = 10**4
"""This is the same bound for a benchmark to paste. It is more than any piece has, so none is cut."""
LONGEST_TRIAL_FOR_A_FACTOR = 40_000
"""A constant factor is measured on a trial between `QUICK_TRIAL` and this, since confirming it takes many pairs."""
PROCESS_BIAS = 1.1
"""The ratio from which a constant factor is listed is raised by this factor. All trials of one tree are forks of one
process, and share the luck of its memory."""
SMALL_COUNT = 8
"""An input that fails with so few repeats has the wrong shape, as a version of five numbers has."""
PRECISION_OF_A_FAILING_COUNT = 1.1
"""The count at which the patch begins to raise is sought to within this factor, since it is only reported."""
