"""Check that rsql and its peers agree, then time them against the targets."""

from __future__ import annotations

import argparse
from importlib import import_module
from pathlib import Path

from benchmarks.report import Report
from benchmarks.suite import Suite

# Each is a module of `benchmarks.groups`.
GROUPS = (
    "significance",
    "sources",
    "shapes",
    "reducts",
    "models",
    "analysis",
    "boosting",
    "words",
    "shortcuts",
    "text_shortcuts",
    "macro",
    "startup",
    "peers",
    "memory",
    "bounded",
    "largest",
    "scaling",
    "accuracy",
    "additive",
    "review",
    "exports",
    "readings",
    "later",
    "related",
    "selection",
    "scorecard",
    "papers",
    "spark",
)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(GROUPS)}; or all")
    parser.add_argument("--quick", action="store_true", help="check answers on small tables only")
    parser.add_argument("--repeats", type=int, default=3, metavar="N", help="default: 3")
    parser.add_argument(
        "--largest",
        type=int,
        default=100_000_000,
        metavar="ROWS",
        help="of that group's table, at 8 bytes of disk each; default: 100 million",
    )
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the rows here")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.names if name not in GROUPS]:
        parser.error(f"no group {unknown[0]!r}; choose from {', '.join(GROUPS)}")
    if arguments.repeats < 1:
        parser.error("--repeats must be at least 1")

    suite = Suite(
        Report(arguments.json),
        quick=arguments.quick,
        repeats=arguments.repeats,
        largest=arguments.largest,
    )
    for name in arguments.names or GROUPS:
        suite.report.begin(name)
        with suite.skipping(name):
            import_module(f"benchmarks.groups.{name}").run(suite)


if __name__ == "__main__":
    main()
