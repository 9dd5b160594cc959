"""The time that the search of costs may take."""

from ... import system

_LEAST_SECONDS, _SHARE_OF_THE_TESTS_TIME = 10, 0.2
_SECONDS_TO_START = 2


class Budget:
    def __init__(self, given: float | None, seconds_of_the_tests: float, before_the_deadline: float) -> None:
        wanted = given or max(_LEAST_SECONDS, _SHARE_OF_THE_TESTS_TIME * seconds_of_the_tests)
        # Half is kept back, since a suspect is measured to the end.
        self.seconds = max(0.1, min(wanted, before_the_deadline / 2))
        self.was_cut = self.seconds < wanted
        self.is_too_late = before_the_deadline < _SECONDS_TO_START
        self.starting_seconds = 0.0
        """Of the sessions that search, with their databases. That may take longer than the whole budget."""
        self._began = system.seconds()

    @property
    def spent(self) -> float:
        """Starting is charged at most a third of the budget."""
        return system.seconds() - self._began - max(0, self.starting_seconds - self.seconds / 3)

    def seconds_left(self) -> float:
        return self.seconds - self.spent
