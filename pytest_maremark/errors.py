"""The errors that reach the user as one message and an exit code, with no traceback."""


class MaremarkError(Exception):
    """Wrong use, or an input that cannot be opened."""

    exit_code = 4


class CannotRun(MaremarkError):
    """The gate could not carry out its run, so the decision is `incomplete`."""

    exit_code = 12
