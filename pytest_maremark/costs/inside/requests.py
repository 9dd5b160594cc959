"""Counting the HTTP requests that the project's code makes, for the metric `requests`.

Each library is hooked above the place at which the usual mocks answer for it, so a mocked request counts too.
`costs/metrics/sends.py` compares the counts.

A *shape* is a request without its values, so that requests of one kind are counted together. `note` of `tally.py` does
the counting.
"""

import functools
import re
from collections.abc import Iterable
from typing import Any
from urllib.parse import urlsplit

from .library_hooks import Hooks, call_before
from .tally import note

NAME = "requests"
_MOST_CHARACTERS_SHOWN = 300
"""A shape is cut to this length, since a finding shows it."""


def shape_of(method: str, address: str, strings: Iterable[str]) -> str:
    """Returns a request without its values, as in `GET host/v1/users/?`.

    A segment of the path is a value unless its words stand in a path among `strings`, the project's string literals.
    A number is always a value, and the query is left out.
    """
    url = urlsplit(address)
    words_in_source: set[str] = set()
    for text in strings:
        if "/" in text:
            words_in_source |= set(re.findall(r"\w+", text))

    shown_segments = []
    for segment in url.path.split("/"):
        words = re.findall(r"\w+", segment)
        is_fixed = all(word in words_in_source and not word.isdigit() for word in words)
        shown_segments.append(segment if is_fixed else "?")
    path = "/".join(shown_segments)
    shape = f"{method.upper()} {url.hostname or ''}{path}"
    return shape[:_MOST_CHARACTERS_SHOWN]


def _note_request(method: str, address: object, counted_by: tuple[str, ...] = ()) -> None:
    """Counts a request, unless it came through one of the modules `counted_by`."""
    shape = functools.partial(shape_of, method, str(address))
    # Requests of different kinds can have one shape, so they are repeats only if the same lines led to them.
    note(NAME, shape, counted_by=counted_by, by_call_path=True)


def _hook_http_client(http_client: Any) -> None:
    call_before(http_client.HTTPConnection, "putrequest", _count_in_http_client)


def _count_in_http_client(connection: Any, method: str, url: str, *_: object, **__: object) -> None:
    address = url if "://" in url else f"//{connection.host}{url}"
    _note_request(method, address, counted_by=("requests.sessions",))


def _hook_requests(requests: Any) -> None:
    call_before(requests.Session, "send", _count_prepared_request)


def _hook_httpx(httpx: Any) -> None:
    for client_class in (httpx.Client, httpx.AsyncClient):
        call_before(client_class, "send", _count_prepared_request)


def _count_prepared_request(client: object, request: Any, **_: object) -> None:
    _note_request(request.method, request.url)


def _hook_aiohttp(aiohttp: Any) -> None:
    call_before(aiohttp.ClientSession, "request", _count_aiohttp_request)
    for method in ("get", "head", "options", "post", "put", "patch", "delete"):
        call_before(aiohttp.ClientSession, method, functools.partial(_count_aiohttp_shortcut, method))


def _count_aiohttp_request(_session: object, method: str, url: object, *_: object, **__: object) -> None:
    _note_request(method, url)


def _count_aiohttp_shortcut(method: str, _session: object, url: object, *_: object, **__: object) -> None:
    """Counts a call such as `session.get(url)`, whose name gives the HTTP method."""
    _note_request(method, url)


HOOKS: Hooks = {
    "http.client": _hook_http_client,
    "requests": _hook_requests,
    "httpx": _hook_httpx,
    "aiohttp": _hook_aiohttp,
}
