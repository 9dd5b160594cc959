"""The sign test. It stands apart from the other statistics because it needs no NumPy, which is slow to import."""


def sign_test(wins: int, losses: int) -> float:
    """The exact one-sided probability of at least this many wins, if a win were as likely as a loss."""
    ways, total = 1, 0
    for count in range(losses + 1):
        total, ways = total + ways, ways * (wins + losses - count) // (count + 1)
    return total / (1 << wins + losses)
