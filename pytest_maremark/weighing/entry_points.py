"""Finding a test's entry points: the functions of the project that run while none of its others does."""

import contextlib
import sys
import threading
from _thread import get_ident
from collections.abc import Iterator
from types import FrameType

from ..session.places import Places
from .spans import span_id


@contextlib.contextmanager
def finding_entry_points(places: Places) -> Iterator[set[str]]:
    found: set[str] = set()
    inside: dict[int, FrameType] = {}

    def note(frame: FrameType, event: str, _: object) -> None:
        if event == "call" and get_ident() not in inside:
            role, path = places.of(frame.f_code.co_filename)
            if role == "code" and not frame.f_code.co_name.startswith("<"):
                inside[get_ident()] = frame
                found.add(span_id(path, frame.f_code))
        elif event == "return" and inside.get(get_ident()) is frame:
            del inside[get_ident()]
        elif is_over:  # in a thread that outlives the test
            sys.setprofile(None)

    is_over = False
    threading.setprofile(note)
    sys.setprofile(note)
    try:
        yield found
    finally:
        sys.setprofile(None)
        threading.setprofile(None)
        is_over = True
