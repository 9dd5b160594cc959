"""`bench.tune`: searching a space of candidates for the fastest, and confirming the choice.

`tuner.py` leads. A candidate is a point of a `Space` (`space.py`). The `Arena` (`arena.py`) builds candidates, has the
benchmark's studies validate them, times them with the measurement loop, and keeps the budget.

`search.py` chooses the candidates to try, with hints from `trend.py` in a large space, and scores them in races
(`race.py`). The best of many noisy scores flatters its candidate. So the choice is frozen, and `confirming.py` times it
against the default on data that played no part in the search. Only that evidence decides the policy.
"""
