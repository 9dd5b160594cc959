"""The repository that the gate is measured on, with its harmless patches and planted slowdowns."""

import random
import re
from pathlib import Path

WORKLOADS = Path(__file__).with_name("workloads.py").read_text(encoding="utf-8")
NAMES = re.findall(r"^def (\w+)", WORKLOADS, re.MULTILINE)

# Every call does its work a fixed number of times, or, when planted, a share of one time more. A call
# cannot do 5% of its work again, so it keeps count and repeats the work in every twentieth call. That
# is the harder case: the median call is no slower.
_PLANTING = """

def planted(work, share):
    owed = 0.5
    def call():
        nonlocal owed
        owed += share
        if owed >= 1:
            owed -= 1
            work()
        work()
    return call
"""
