"""What behaves differently: calls that the parent and the patch answer in different ways.

A *script* is a few statements of Python that end in an expression, whose value is its *answer*. Scripts are cut from
the tests, so they use the project as its users do, and each can be pasted into a test. Both trees run the very same
text, and the parent is the oracle. `search.py` takes these steps:

    choose    tests that run the changed lines                                          (`choosing.py`)
    record    each runs once more, and yields the first scripts, which are the *seeds*  (`seeding.py`)
    host      both trees fork in the middle of a test, and wait there in a sandbox      (`hosts.py`)
    explore   scripts are varied, and those that take a new path are varied further     (`exploring.py`)
    pick      one script for each function and kind of difference goes on               (`picking.py`)
    shrink    a script with two answers is made as small as it can be                   (`shrinking.py`)
    confirm   new processes must give the same two answers                              (`confirming.py`)
    word      the call, both answers, and a line that pins the parent's                 (`wording.py`)
    publish   what of that may be shown, under the rule for values                      (`publishing.py`)

`scripts.py` holds a script as a tree. `varying.py` changes such a tree, with `texts.py`, `numbers.py` and the values of
`ingredients.py`, and `boundaries.py` closes in on the number at which a branch turns. `answers.py` says whether two
answers differ. Effort is counted in steps of the project's code (`thresholds.py`), so a busy machine finds the same.

The sessions and the sandboxed forks are those of `costs/`. `unrun.py` notes the changed lines that no test runs, and
`table.py` scores the record's lines.
"""
