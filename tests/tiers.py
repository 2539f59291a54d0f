"""Which of a test's cases are quick, which are left to `-m full`, and which to `--sweep`."""

from collections import Counter, defaultdict

import pytest

SLICES = 6


def pytest_addoption(parser):
    parser.addoption("--sweep", action="store_true", help="run every seed and table of each test")
    parser.addoption(
        "--slice", metavar="COMMIT", help=f"add the one in {SLICES} of --sweep that this hash picks"
    )


@pytest.hookimpl(tryfirst=True)  # before `-m` reads the marks
def pytest_collection_modifyitems(config, items):
    tests, left_out = defaultdict(list), set()
    for item in items:
        if item.get_closest_marker("spark"):  # or `-m full` would run it too, and need Java
            item.own_markers = [mark for mark in item.own_markers if mark.name != "full"]
        if item.get_closest_marker("cases"):
            tests[item.nodeid.partition("[")[0]].append(item)
    for cases in tests.values():
        left_out |= assign(cases, **cases[0].get_closest_marker("cases").kwargs)
    if commit := config.getoption("slice"):
        left_out -= set(sliced([item for item in items if item in left_out], commit))
    if not config.getoption("sweep"):
        config.hook.pytest_deselected(items=list(left_out))
        items[:] = [item for item in items if item not in left_out]


def assign(cases, quick=None, longer=None, spark=None):
    """Leave so many quick, and give those that are not among so many more, or so many on Spark."""
    tried = Counter()
    light = [c for c in cases if not any(map(c.get_closest_marker, ("full", "spark")))]
    kept = most_varied(light, quick, tried)
    on_spark = [case for case in cases if case.get_closest_marker("spark")]
    rest = [case for case in cases if case not in kept and case not in on_spark]
    for case in rest:
        case.add_marker("full")
    kept += [*most_varied(rest, longer, tried), *most_varied(on_spark, spark, tried)]
    return set(cases) - set(kept)


def most_varied(cases, count, tried):
    """Each next case is the first of those whose parameters have been tried least."""
    if count is None:
        count = len(cases)
    left = {
        case: [(name, repr(value)) for name, value in case.callspec.params.items()]
        if hasattr(case, "callspec")
        else []
        for case in cases
    }
    chosen = []
    while left and len(chosen) < count:
        chosen.append(min(left, key=lambda case: sum(tried[each] for each in left[case])))
        tried.update(left.pop(chosen[-1]))
    return chosen


def sliced(cases, commit):
    """The cases are dealt out in turn, so each slice has some of every test."""
    return cases[int(commit, 16) % SLICES :: SLICES]
