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
        self._painting: tuple[threading.Thread, threading.Event] | None = None

    def __reduce__(self) -> tuple[object, ...]:
        """Another process shows none."""
        return Progress, (False,)

    @contextmanager
    def step(self, label: str) -> Iterator[None]:
        self._steps.append(label)  # The painter reads it as soon as it starts.
        if is_first := len(self._steps) == 1:
            self._show()
        try:
            yield
        finally:
            if is_first:
                self._hide()
            self._steps.pop()

    @contextmanager
    def hidden(self) -> Iterator[None]:
        """Within a step, it leaves the terminal to the caller."""
        self._hide()
        yield
        self._show()

    def _show(self) -> None:
        if self.enabled:
            done = threading.Event()
            self._painting = threading.Thread(target=self._paint, args=(done,), daemon=True), done
            self._painting[0].start()

    def _hide(self) -> None:
        if self._painting:
            (painter, done), self._painting = self._painting, None
            done.set()
            painter.join()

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
