"""The metric `requests`: the HTTP requests that the project's code makes. `sends.py` compares the counts.

Each library is heard above the place at which the usual mocks answer for it.
"""

import functools
import re
from collections.abc import Iterable
from typing import Any
from urllib.parse import urlsplit

from .tally import Hooks, call_before, note

NAME = "requests"


def shape_of(method: str, address: str, strings: Iterable[str]) -> str:
    """A part of the path that the project's source does not spell out is a value, and so is all of the query."""
    parts = urlsplit(address)
    words = {word for text in strings if "/" in text for word in re.findall(r"\w+", text)}

    def is_fixed(segment: str) -> bool:
        return all(word in words and not word.isdigit() for word in re.findall(r"\w+", segment))

    path = "/".join(segment if is_fixed(segment) else "?" for segment in parts.path.split("/"))
    return f"{method.upper()} {parts.hostname or ''}{path}"[:300]


def _sent(method: str, address: object, counted_by: tuple[str, ...] = ()) -> None:
    note(NAME, functools.partial(shape_of, method, str(address)), counted_by=counted_by, by_way=True)


def _count_request(client: object, request: Any, **_: object) -> None:
    _sent(request.method, request.url)


def _hook_http_client(module: Any) -> None:
    def count(connection: Any, method: str, url: str, *_: object, **__: object) -> None:
        _sent(method, url if "://" in url else f"//{connection.host}{url}", ("requests.sessions",))

    call_before(module.HTTPConnection, "putrequest", count)


def _hook_httpx(httpx: Any) -> None:
    for client in (httpx.Client, httpx.AsyncClient):
        call_before(client, "send", _count_request)


def _hook_aiohttp(aiohttp: Any) -> None:
    def count(method: str, url: object, *_: object, **__: object) -> None:
        _sent(method, url)

    call_before(aiohttp.ClientSession, "request", lambda _, *given, **named: count(*given, **named))
    for name in ("get", "head", "options", "post", "put", "patch", "delete"):
        call_before(aiohttp.ClientSession, name, lambda _, *given, verb=name, **named: count(verb, *given, **named))


HOOKS: Hooks = {
    "http.client": _hook_http_client,
    "requests": lambda requests: call_before(requests.Session, "send", _count_request),
    "httpx": _hook_httpx,
    "aiohttp": _hook_aiohttp,
}
