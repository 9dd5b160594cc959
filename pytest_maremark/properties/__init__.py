"""Properties: the Hypothesis tests, and the other tests that make their inputs from a seed.

A property runs once for each of a fixed set of seeds, and a seed draws the same inputs on both trees. So a difference
in the outcome is due to the patch. `inside/` runs within pytest, where it seeds one run and writes down what happened.
`check/` runs in the controller, where it decides what to run on which tree, and judges the lines that come back.
"""
