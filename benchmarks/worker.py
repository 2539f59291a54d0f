"""Times one job in this process. Peers' environments run it too, so it needs no package."""

from __future__ import annotations

import json
import re
import resource
import sys
import time
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any


def job_function(name: str) -> Callable[..., Any]:
    """The function `module.function` of `benchmarks.jobs`."""
    module, function = name.split(".")
    return getattr(import_module(f"benchmarks.jobs.{module}"), function)


def peak_bytes() -> int:
    """The highest RSS of this process, or of a program that it ran."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    if sys.platform == "darwin":
        return max(children, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
    # On Linux, a process's own ru_maxrss starts from its parent's.
    own = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]
    return 1024 * max(children, int(own))


def main(exchange: Path) -> None:
    """Replace the request in the file by its result."""
    request = json.loads(exchange.read_text())
    function, options = job_function(request["function"]), request["options"]
    function(request["warm_up"], **options)
    start = time.perf_counter()
    answer = function(request["path"], **options)
    seconds = time.perf_counter() - start
    exchange.write_text(json.dumps({"answer": answer, "seconds": seconds, "peak": peak_bytes()}))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
