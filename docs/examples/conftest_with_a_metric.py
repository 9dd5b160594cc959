"""A metric of your own: how many files one call opens. Put this in a `conftest.py`."""

import builtins
from unittest import mock

from pytest_maremark import Rise


class OpenedFiles:
    name = "opened"
    unit = "files"
    listed_from = Rise(amount=1)  # one more file is worth a line in the verdict
    blocks_from = Rise(ratio=2, amount=3)  # twice as many, and three more, reject the patch

    def measure(self, call):
        with mock.patch.object(builtins, "open", wraps=builtins.open) as opening:
            call()
        return opening.call_count


def pytest_maremark_metrics(config):
    return [OpenedFiles()]
