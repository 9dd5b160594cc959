"""Every number that bounds the search of differences.

A *step* is a call of any Python function, or a line of a changed one. With its tracing, it takes about a microsecond.
"""

# Recording

MOST_TESTS = 24
"""So many tests are recorded. Each takes some 15 ms, and the texts of all others are read from their source."""
MOST_REFUSED_TESTS = 2
"""After so many tests that need what a confined run is refused, the others most likely need it too."""
SECONDS_OF_A_LONG_TEST = 0.3
"""Such a test is recorded only for a line that has no shorter one."""
MOST_RECORDED_STEPS = 100_000
"""A test is traced for this many steps, and runs at full speed from there on."""
MOST_STATEMENTS_OF_A_TEST = 12
"""Seeds are cut from at most this many runs of a test's statements."""
MOST_RUNS_OF_A_STATEMENT = 3
"""A statement in a loop, or a changed function that is called again and again, gives seeds this often."""
MOST_STATEMENTS_OF_A_SCRIPT = 12
"""With more, a script is no small example, and its variables are written by their values instead."""
MOST_CHARACTERS_OF_A_VALUE = 4000
"""A larger value is not written into a script. It stays a variable of the test, and is not varied."""
MOST_ITEMS_OF_A_VALUE = 60
"""Nor is a collection with more items than this."""
MOST_LEVELS_OF_A_VALUE = 5
"""Nor is a value that is nested deeper than this."""
MOST_HOSTS = 5
"""So many hosts serve the seeds that name a variable of their test, and so many the others. Each takes one more run."""
SECONDS_FOR_A_HOST_TO_CONNECT = 0.3
"""A fork has connected by the time that its test is over, so this is only waited for if a tree made none."""

# Running

STEPS_OF_A_SCRIPT = 250
"""Making, compiling and sending a script takes about as long as this many steps."""
STEPS_OF_A_VALUE = 25
"""So does reading one value of an answer."""
STEPS_OF_A_BATCH = 8000
"""So does the fork in which a batch of scripts runs."""
MOST_STEPS_OF_A_SCRIPT = 150_000
"""A script is ended after this many steps, and has no answer."""
TIMES_THE_STEPS_OF_A_VARIANT = 10
"""A variant is ended sooner, at so many times the steps of the scripts that its batch was made from."""
PROCESSOR_SECONDS_OF_A_SCRIPT = 0.5
"""So it is after this time, which ends a loop that takes no steps. The limit on steps comes long before."""
MICROSECONDS_OF_A_SLOW_SCRIPT = 20_000
"""A script that takes this much longer than its steps explain is charged by its time. No noise comes near that."""
MOST_MICROSECONDS_OF_A_STEP = 10
"""This is what a step explains at most."""
SECONDS_OF_A_BATCH = 3
"""A batch that takes longer sleeps, waits for a thread, or is stuck in compiled code."""
MOST_LOST_BATCHES = 2
"""A host is given up once so many of its batches have hung or crashed."""
MOST_VALUES_OF_AN_ANSWER = 200
"""So many of the values inside an answer are compared."""
MOST_VALUES_OF_THE_VARIABLES = 40
"""So many are in a script's arguments and variables. A change that a caller sees lies near their top."""
MOST_ITEMS_OF_AN_ITERATOR = 100
"""So many items are taken from an answer that is an iterator, since it may have no end."""
MOST_NOTED_VALUES = 40
"""A seed notes this many of the texts and numbers that the changed lines have at hand."""
LONGEST_NOTED_TEXT = 40
"""A longer text is a whole input, and not a word that the code looks for."""

# Exploring

EFFORT = 1_400_000
"""The steps of one search, which take about a second."""
FUNCTIONS_OF_A_USUAL_PATCH = 3
"""A patch that changes more gets more effort."""
MOST_TIMES_THE_EFFORT_FOR_A_LARGE_PATCH = 2.5
"""That ends at about 20 functions."""
SHARE_OF_THE_EFFORT_WITH_A_CANDIDATE = 0.6
"""A search that has found something in every function ends here, which pays for confirming it."""
SHARE_OF_THE_EFFORT_WITH_A_LEAD = 3
"""One goes on to here while a changed branch is rare, or a changed function returns something else to no effect."""
TIMES_A_BRANCH_IS_RARE = 30
"""Fewer scripts than this have hardly tried what lies behind a branch."""
TIMES_THE_EFFORT_FOR_A_REFACTORING = 4
"""There the user has asked for this very search, and a difference that it misses is let through."""
MOST_SEEDS_OF_A_SHAPE = 4
"""Of the seeds that differ only in their constants, so many run before all others have."""
SHARE_OF_THE_EFFORT_FOR_SEEDS = 0.15
"""The seeds themselves may take this much, so that slow tests leave room for their smaller variants."""
STEPS_IN_A_BATCH = 45_000
"""A batch is filled to about so many steps. What it shows steers the next one."""
LEAST_SCRIPTS_IN_A_BATCH = 8
"""A batch of slow scripts still has this many, to be worth its fork."""
TRIES_FOR_EACH_SCRIPT = 4
"""So many variants are drawn for each place in a batch, since some have been tried before."""
TIMES_THE_QUICKEST_SEED = 32
"""A seed that is so much slower than another of its host is compared, and not varied."""
MOST_EDGES = 250
"""So many variants of one host's seeds have a single argument emptied, or set to a value that the code checks for."""
LARGEST_BOUND_TO_PASS = 10**6
"""One such variant has a number beyond all in the code, unless that is so large that it would be no usable size."""
DRAWS_FOR_EACH_EDGE = 4
"""They are mixed in at this rate, so that slow scripts still get other variants."""
CHANCE_OF_A_SEED = 0.25
"""This share of the variants starts from a seed, and the rest from the shortest script that takes some branch."""
WEIGHT_OF_A_CHANGED_BRANCH = 6
"""A branch to or from a changed line is chosen so many times as often as any other."""
WEIGHT_OF_A_HIDDEN_DIFFERENCE = 30
"""So many times as often is a script chosen in which a changed function returns something else, to no effect yet."""
NUMBERS_OF_CHANGES = (1, 1, 1, 1, 1, 2, 2, 2, 3, 4)
"""A variant has one of these numbers of changes. Few keep it plausible, and several get past two conditions."""
MOST_CHARACTERS_OF_A_SCRIPT = 6000
"""A longer variant is not run."""
LARGEST_MADE_UP_LENGTH = 300
"""A text or a list is given the length of a bound in the code only up to this one."""
PROBES_OF_A_BOUNDARY = 7
"""A range in which a branch turns is probed at so many numbers in each batch, which makes it 8 times narrower."""
BOUNDARIES_OF_A_TURN = 4
"""So many such ranges are followed for one branch and one number."""
MOST_BOUNDARIES = 32
"""So many are followed in one search."""

# Varying

LARGEST_EXPONENT = 128
"""A bound such as `10**6` is worked out up to this exponent."""
MOST_CALLED_FUNCTIONS = 8
"""The constants of so many functions that changed lines call are ingredients too."""
CHANCE_OF_A_NEIGHBOUR = 0.15
"""So often, a constant is made from another one of its script, as a key that is looked up or a bound that is met."""
MOST_TESTS_TO_READ = 60
"""The texts in the source of so many tests of the changed code are ingredients."""
LONGEST_TEXT_OF_ANOTHER_TEST = 400
"""A longer one would make its variants slow."""
CHARACTERS_FOR_A_WEIGHT = 2
"""A text is as likely to be changed as a number, and half of that again for every so many characters."""
MOST_WEIGHT_OF_A_TEXT = 16
"""That stops at eight times a number's chance."""
WEIGHT_OF_A_SWAP = 0.5
"""An argument that can only be swapped for another test's has a quarter of a number's chance."""
CHANCE_OF_ANOTHER_ARGUMENT = 0.15
"""So often, an argument that could be varied is replaced by another test's, or by one of its annotation."""
CHANCE_OF_NAN = 0.1
"""So often, a float becomes NaN or infinite, if the changed code knows of those."""
CHANCE_OF_A_CHANGED_VALUE = 0.6
"""So often, a word or a number of the code is one of its changed lines."""
CHANCE_OF_A_CHECKED_VALUE = 0.15
"""So often, an argument becomes a value of another type that the changed lines check for."""
CHANCE_OF_A_PLACE_NEAR_A_WORD = 0.5
"""So often, a text is changed beside a word of the changed code that it holds."""
LENGTH_AT_WHICH_TO_TRIM = 150
"""A text of this length is cut down in half of its changes, since its variants take longer and show no more."""
CHANCE_OF_A_WORD = 0.4
"""So often, the piece that goes into a text is a word of the changed code."""
CHANCE_OF_A_WORD_OR_A_CHARACTER = 0.8
"""Else it is a single character up to this chance, and beyond that some tokens of a test's text."""
NUMBERS_OF_TOKENS = (1, 1, 1, 1, 2, 2, 3, 6)
"""A change to a text takes one of these numbers of tokens or lines."""

# Shrinking and confirming

MOST_DIFFERENCES = 6
"""So many are shrunk and confirmed. A reviewer reads no more, and one is enough to reject a refactoring."""
CANDIDATES_OF_A_KIND = 3
"""So many scripts are held for each difference, in case the first does not repeat."""
STEPS_OF_SHRINKING = 500_000
"""One difference is shrunk for at most this many steps."""
STEPS_IN_A_ROUND = 24_000
"""Smaller scripts are tried in rounds of about so many steps."""
LEAST_SCRIPTS_IN_A_ROUND = 4
"""A round has at least so many, to be worth its fork."""
RUNS_TO_CONFIRM = 8
"""Each run has another seed. The toss of a coin then passes for a difference once in 30,000 times."""
FURTHER_FRAMES = 12
"""One of those runs has so many more frames above the script. Code that looks at its callers seldom looks further."""
SESSIONS_TO_CONFIRM_AN_ORDER = 2
"""Answers that differ only in their order are tried under so many more hash seeds, for a set in unchanged code."""

# Wording

LONGEST_ANSWER = 120
"""An answer is shown up to this many characters."""
MOST_PARTS_TO_SHOW = 4
"""So many parts of two objects are tried for a plain way to show that they differ."""
MOST_NAMED_TESTS = 3
"""A difference names so many of the tests that show it."""
LONGEST_PINNED_VALUE = 300
"""A longer value makes no line that anyone would paste."""
