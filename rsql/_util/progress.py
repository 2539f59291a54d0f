"""A progress bar on stderr that appears only once the work has lasted a while."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

QUIET_SECONDS = 1.0


class Progress:
    """Names the step under way. An engine sets `fraction` while it knows how far a query is."""

    def __init__(self, enabled: bool | None = None) -> None:
        self.enabled = bool(sys.stderr and sys.stderr.isatty()) if enabled is None else enabled
        self.fraction: float | None = None
        self._steps: list[str] = []

    @contextmanager
    def step(self, label: str) -> Iterator[None]:
        done = threading.Event()
        painter = None
        self._steps.append(label)  # The painter reads it as soon as it starts.
        if self.enabled and len(self._steps) == 1:
            painter = threading.Thread(target=self._paint, args=(done,), daemon=True)
            painter.start()
        try:
            yield
        finally:
            done.set()
            if painter:
                painter.join()
            self._steps.pop()

    def _paint(self, done: threading.Event) -> None:
        if done.wait(QUIET_SECONDS):
            return
        from rich import progress
        from rich.console import Console

        with progress.Progress(
            progress.TextColumn("{task.description}"),
            progress.BarColumn(),
            progress.TimeElapsedColumn(),
            console=Console(stderr=True),
            transient=True,
            redirect_stdout=False,
        ) as bar:
            task = bar.add_task(self._steps[-1], total=None)
            while not done.wait(0.1):
                bar.tasks[0].total = None if self.fraction is None else 1.001
                bar.update(task, description=self._steps[-1], completed=self.fraction or 0)
