"""Two least-recently-used caches, checked after every step of one sequence of requests."""

from collections import OrderedDict

from pytest_maremark import Workload, stateful

CAPACITY = 64


def request_from_list(cache, key):
    hit = key in cache
    if hit:
        cache.remove(key)
    cache.append(key)
    return hit, cache.pop(0) if len(cache) > CAPACITY else None


def request_from_ordered_dict(cache, key):
    hit = key in cache
    cache[key] = None
    cache.move_to_end(key)
    return hit, cache.popitem(last=False)[0] if len(cache) > CAPACITY else None


def test_cache(bench):
    bench.compare(
        {"list": stateful(list, request_from_list), "ordered": stateful(OrderedDict, request_from_ordered_dict)},
        Workload(materialize=lambda rng: rng.zipf(1.2, 1000).tolist()),
        work=(1000, "requests"),
    )
