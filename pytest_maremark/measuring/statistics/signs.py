"""The sign test. It stands apart from the other statistics because it needs no NumPy, which is slow to import."""


def sign_test(wins: int, losses: int) -> float:
    """Returns the exact one-sided probability of at least this many wins, if a win were as likely as a loss."""
    trials = wins + losses
    ways_in_all = 0
    # This is `math.comb(trials, lost)`. Deriving each from the one before is much quicker where the counts are large.
    ways = 1
    for lost in range(losses + 1):
        ways_in_all += ways
        ways = ways * (trials - lost) // (lost + 1)
    return ways_in_all / (1 << trials)
