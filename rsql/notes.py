"""What a result says beside its figures. Code tells notes apart by kind, and never by wording."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import Enum, auto


class NoteKind(Enum):
    READING = auto()  # How the source was read, and what was dropped or left out.
    TIME = auto()  # The column over which the rows were taken to run.
    SAMPLED = auto()
    LEFT_UNDONE = auto()
    CAUTION = auto()
    LEAK = auto()
    SUBJECT = auto()  # The model leans on a column that looks like a subject.
    NO_SIGNAL = auto()
    NO_BETTER_THAN_GUESSING = auto()
    SINGLE_CLASS = auto()
    NEVER_PREDICTED = auto()
    FALLS_SHORT = auto()


@dataclass(frozen=True)
class Note:
    """If it is `about` one part of a larger result, its text is shown under that part's name."""

    kind: NoteKind
    text: str
    about: str | None = None

    def __str__(self) -> str:
        return self.text if self.about is None else f"{self.about}: {self.text}"


def noted(kind: NoteKind, texts: Iterable[str], about: str | None = None) -> list[Note]:
    return [Note(kind, text, about) for text in texts]


def of_kind(kind: NoteKind, notes: Iterable[Note]) -> list[Note]:
    return [note for note in notes if note.kind is kind]


class Noted:
    """A result whose public `notes` are plain text."""

    _notes: Sequence[Note]

    @property
    def notes(self) -> list[str]:
        """What was dropped or guessed, and what may mislead."""
        return [str(note) for note in self._notes]
