"""A pytest plugin that keeps a seeded sample of a public project's test functions, and the smallest case of each.

    PYTHONPATH=/path/to/benchmarks kernelbite stress tests --skip-red -- -p smallest_cases --functions 10

A case's size is the product of its integer parameters. A function with no case of up to `--largest` is not drawn.
"""

import collections
import math
import random

import pytest


def pytest_addoption(parser):
    parser.addoption("--functions", type=int, default=10)
    parser.addoption("--largest", type=int, default=100_000)
    parser.addoption("--draw", type=int, default=0, help="the seed")


def size(value):
    if isinstance(value, list | tuple):
        return math.prod(map(size, value))
    return max(value, 1) if isinstance(value, int) else 1


@pytest.hookimpl(trylast=True)  # after -k
def pytest_collection_modifyitems(config, items):
    chance, cases = random.Random(config.option.draw), collections.defaultdict(list)
    sizes = {item: size(list(item.callspec.params.values())) if hasattr(item, "callspec") else 1 for item in items}
    for item in chance.sample(items, len(items)):
        if sizes[item] <= config.option.largest:
            cases[item.nodeid.partition("[")[0]].append(item)
    drawn = chance.sample(sorted(cases), min(config.option.functions, len(cases)))
    kept = {min(cases[name], key=sizes.get) for name in drawn}
    items[:] = [item for item in items if item in kept]
