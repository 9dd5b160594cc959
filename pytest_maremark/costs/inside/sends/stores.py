"""Counting the commands that the project's code sends to Redis and MongoDB. They count as queries.

A *shape* is a command without its values, and a *key* is a digest of what it looks up (see `keys.py`). A *tally* does
the counting while a test runs, and the *barrier* keeps our exceptions from that test (see `tally.py`).
"""

import functools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from pytest_maremark.session.unmocked import REAL_BUILTINS

from .keys import key_of, without_unknown_words
from .library_hooks import Afterwards, Hooks, call_before
from .queries import NAME, adding_the_length
from .tally import Group, Sent, Tally, barrier, note

__builtins__ = REAL_BUILTINS

# Redis

_LOOK_UPS_OF_A_FIELD = {"HGET", "HEXISTS", "SISMEMBER", "ZSCORE", "ZRANK", "LINDEX"}
_LOOK_UPS_OF_A_NAME = {
    "GET", "EXISTS", "TTL", "TYPE", "HGETALL", "HMGET", "HKEYS", "HVALS", "HLEN", "LRANGE", "LLEN", "SMEMBERS", "SCARD",
    "ZRANGE", "ZREVRANGE", "ZRANGEBYSCORE", "ZCARD", "JSON.GET",
}  # fmt: skip
"""Any other command changes something, or is a batch, as MGET and SCAN are."""


def _hook_redis(client: Any, *, is_awaited: bool) -> None:
    """A pipeline has an `execute_command` of its own, which only queues. It counts once, when it is sent."""
    call_before(client.Redis, "execute_command", functools.partial(_count_in_redis, is_awaited))
    call_before(client.Pipeline, "execute", functools.partial(_count_a_pipeline, is_awaited))


def _count_in_redis(is_awaited: bool, _client: object, command: str, *words: Any, **_: object) -> Afterwards | None:
    command = command.upper()
    looked_up = None
    if command in _LOOK_UPS_OF_A_FIELD:
        looked_up = words[:2]
    elif command in _LOOK_UPS_OF_A_NAME:
        looked_up = words[:1]

    def shape(strings: Iterable[str]) -> str:
        if not looked_up:
            return f"Redis {command}"
        name = words[0].decode(errors="replace") if isinstance(words[0], bytes) else str(words[0])
        return f"Redis {command} {without_unknown_words(name, strings)}"

    key = functools.partial(key_of, looked_up) if looked_up else None
    group = note(Sent(NAME, shape, key, is_awaited))
    return adding_the_length(group if looked_up else None)


def _count_a_pipeline(is_awaited: bool, *_: object, **__: object) -> None:
    note(Sent(NAME, lambda _: "Redis pipeline", None, is_awaited))


# MongoDB

_FILTER_BY_READ = {"find": "filter", "count": "query", "distinct": "query", "aggregate": "pipeline"}
"""For each command that reads, the field that says which documents it wants."""
_WRITES = {"insert", "update", "delete", "findAndModify"}
_NO_KEYS = {"$gt", "$gte", "$lt", "$lte", "$limit", "$skip"}
"""The values of these operators choose a range or a page."""


def _hook_pymongo(pymongo: Any) -> None:
    """pymongo tells its listeners of each command, in the thread or the task that sends it."""
    groups_by_request: dict[int, Group | None] = {}

    @barrier
    def started(_listener: object, event: Any) -> None:
        if Tally.running:
            groups_by_request[event.request_id] = _note_a_command(event.command_name, event.command)

    @barrier
    def ended(_listener: object, event: Any) -> None:
        group = groups_by_request.pop(event.request_id, None)
        cursor = getattr(event, "reply", {}).get("cursor") if group else None
        if group and cursor:
            group.rows += len(cursor.get("firstBatch") or cursor.get("nextBatch") or ())

    methods = {"started": started, "succeeded": ended, "failed": ended}
    listener_class = type("Counting", (pymongo.monitoring.CommandListener,), methods)
    pymongo.monitoring.register(listener_class())


def _note_a_command(name: str, command: Mapping[str, Any]) -> Group | None:
    if name == "getMore":  # It fetches further documents for the latest read.
        return Tally.running.latest if Tally.running else None
    if name in _WRITES:
        return note(Sent(NAME, lambda _: f"MongoDB {name} {command[name]}", None))
    if name not in _FILTER_BY_READ:
        return None
    wanted = command.get(_FILTER_BY_READ[name]) or {}

    def shape(_strings: Iterable[str]) -> str:
        limit = " LIMIT ?" if command.get("limit") else ""
        return f"MongoDB {name} FROM {command[name]} WHERE {_without_values(wanted)}{limit}"

    return note(Sent(NAME, shape, lambda: key_of(_values_looked_up(wanted))))


def _without_values(document: Any) -> str:
    if isinstance(document, Mapping):
        fields = [f"{name}: {_without_values(value)}" for name, value in document.items()]
        return "{" + ", ".join(fields) + "}"
    if _is_a_list_of_documents(document):
        return "[" + ", ".join(dict.fromkeys(map(_without_values, document))) + "]"
    return "?"


def _values_looked_up(document: Any) -> Iterator[object]:
    if isinstance(document, Mapping):
        for name, value in document.items():
            if name not in _NO_KEYS:
                yield from _values_looked_up(value)
    elif _is_a_list_of_documents(document):
        for part in document:
            yield from _values_looked_up(part)
    else:
        yield document


def _is_a_list_of_documents(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], Mapping)


HOOKS: Hooks = {
    "redis.client": functools.partial(_hook_redis, is_awaited=False),
    "redis.asyncio.client": functools.partial(_hook_redis, is_awaited=True),
    "pymongo": _hook_pymongo,
}
