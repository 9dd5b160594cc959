"""Counting the HTTP requests that the project's code makes, for the metric `requests`.

Each library is hooked above its transport, where libraries such as responses and respx answer for it, so a request that
they mock counts too. One whose `requests.get` or client is itself replaced by a mock never comes here.

A *shape* is a request without its values, so that requests of one kind are counted together. Its *key* says what it
looks up (see `keys.py`). `note` of `tally.py` does the counting.
"""

import functools
import re
import sys
from collections.abc import Iterable
from types import FrameType
from typing import Any
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

from . import keys
from .keys import Key
from .library_hooks import Hooks, call_before
from .tally import Sent, note

NAME = "requests"
_MOST_CHARACTERS_SHOWN = 300
"""A shape is cut to this length, since a finding shows it."""
_LOOK_UPS = ("GET", "HEAD")
_PAGING = re.compile(
    r"(?i)page|offset|cursor|after|before|since|start|skip|limit|marker|next|continu|token|until|^from$"
)
"""A parameter of such a name chooses a page or a range, and so is no key."""
_AN_ID = re.compile(r"(?:_id|[a-z]Id)$")
_AN_ID_AS_A_BOUND = re.compile(r"(?i)max|min(?!ute)|since|after|before|start|from|until|next|last|cursor")
"""`max_id` chooses a page, whereas `page_id` is a key."""
_PAGE_IN_A_PATH = re.compile(r"(?i)/pages?/\d+")

_get_frame = sys._getframe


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


def key_of(address: str) -> Key:
    """Returns the key of what an address looks up. All pages of a list have the same."""
    url = urlsplit(address)
    parameters = [(name, value) for name, value in parse_qsl(url.query) if not _chooses_a_page(name)]
    names = [name for name, _ in parameters]
    # A batch names its items with commas between them, or in several parameters of one name.
    single_values = [value for name, value in parameters if "," not in value and names.count(name) == 1]
    segments = unquote(_PAGE_IN_A_PATH.sub("", url.path)).split("/")
    path = "/".join(segment for segment in segments if "," not in segment)
    return keys.key_of([path, *single_values])


def _chooses_a_page(name: str) -> bool:
    return bool(_AN_ID_AS_A_BOUND.match(name) if _AN_ID.search(name) else _PAGING.search(name))


def _note_request(method: str, address: object, counted_by: tuple[str, ...] = (), *, is_awaited: bool = False) -> None:
    """Counts a request, unless it came through one of the modules `counted_by`."""
    shape = functools.partial(shape_of, method, str(address))
    key = functools.partial(key_of, str(address)) if method.upper() in _LOOK_UPS else None
    note(Sent(NAME, shape, key, is_awaited, counted_by))


def _hook_http_client(http_client: Any) -> None:
    call_before(http_client.HTTPConnection, "putrequest", _count_in_http_client)


def _count_in_http_client(connection: Any, method: str, url: str, *_: object, **__: object) -> None:
    address = url if "://" in url else f"//{connection.host}{url}"
    _note_request(method, address, counted_by=("requests.sessions",))


def _hook_requests(requests: Any) -> None:
    call_before(requests.Session, "send", _count_in_requests)


def _count_in_requests(session: object, request: Any, **_: object) -> None:
    """requests calls `send` again for each redirect, which the other libraries follow further down."""
    frame: FrameType | None = _get_frame()
    while frame and frame.f_code.co_name != "resolve_redirects":
        frame = frame.f_back
    if frame is None:
        _note_request(request.method, request.url)


def _hook_httpx(httpx: Any) -> None:
    for client_class in (httpx.Client, httpx.AsyncClient):
        call_before(client_class, "send", _count_in_httpx)


def _count_in_httpx(client: object, request: Any, **_: object) -> None:
    _note_request(request.method, request.url)


def _hook_aiohttp(aiohttp: Any) -> None:
    call_before(aiohttp.ClientSession, "request", _count_aiohttp_request)
    for method in ("get", "head", "options", "post", "put", "patch", "delete"):
        call_before(aiohttp.ClientSession, method, functools.partial(_count_aiohttp_shortcut, method))


def _count_aiohttp_request(_session: object, method: str, url: object, *_: object, **options: Any) -> None:
    parameters = options.get("params")
    if isinstance(parameters, dict):
        url = f"{url}{'&' if '?' in str(url) else '?'}{urlencode(parameters, doseq=True)}"
    _note_request(method, url, is_awaited=True)


def _count_aiohttp_shortcut(method: str, session: object, url: object, *_: object, **options: Any) -> None:
    """Counts a call such as `session.get(url)`, whose name gives the HTTP method."""
    _count_aiohttp_request(session, method, url, **options)


HOOKS: Hooks = {
    "http.client": _hook_http_client,
    "requests": _hook_requests,
    "httpx": _hook_httpx,
    "aiohttp": _hook_aiohttp,
}
