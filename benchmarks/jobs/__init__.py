"""The timed functions. Each takes a path and returns JSON; a module imports only what it times."""

from pathlib import Path

TARGET = "class"
Edges = dict[str, list[float]]


def events_of(main: Path | str) -> Path:
    """The related table of a workload `events`."""
    return Path(main).with_suffix(".related.parquet")
