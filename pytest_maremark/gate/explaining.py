"""The last stage: say why. It has a time limit, and nothing that happens in it can change the verdict."""

import traceback
from typing import TYPE_CHECKING

from .. import system
from ..record import events
from ..record.text import show_error
from .examples import find_examples
from .first_pass import FirstPass
from .trees import Side, Trees

if TYPE_CHECKING:
    from .timing import Timed


def explain(trees: Trees, parent: Side, patch: Side, first: FirstPass, timed: "dict[str, Timed]") -> None:
    if not trees.settings.explain:
        return
    try:
        find_examples(trees, parent, patch, system.seconds() + trees.settings.explain / 2)
        if timed:
            from .causes import find_causes  # NumPy

            find_causes(trees, parent, patch, first, timed, system.seconds() + trees.settings.explain / 2)
    except (Exception, KeyboardInterrupt) as error:
        if isinstance(error, KeyboardInterrupt) and trees.request.spec_from:  # it ends the whole history
            raise
        if trees.request.debug:
            traceback.print_exc()
        patch.emit(events.Note(text=f"the explanations are not finished: {show_error(error, 200)}"))
