"""Rows that a join or oversampling has repeated (ours).

Equal rows are copies if chance would not give them, and if they agree on the target far more often
than rows that are merely alike. `docs/analysis.md` has the reasons.
"""

import math
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, islice
from operator import itemgetter

import numpy as np

from rsql.encoding import identifiers
from rsql.encoding.attribute import Codes, Floats
from rsql.encoding.columns import Column, Kind
from rsql.engine.protocols import Backend
from rsql.engine.rows import Rows
from rsql.errors import listing
from rsql.notes import Note, NoteKind

# Copies matter if they are this share of the rows, or of some class's.
LEAST_SHARE, LEAST_SHARE_OF_A_CLASS = 0.1, 0.25
# A few columns are enough for a first look, once chance would give so few rows an equal in them.
RARE_EQUALS, MOST_LOOKED_AT = 0.02, 60
# Columns that go together make equal rows commoner than chance, but seldom by this much.
BEYOND_CHANCE = 20
# With so few different rows for each repeat of the typical one, new rows will be the same again.
FEW_ROWS_A_REPEAT, FEWEST_MEASURED = 4, 3
# Up to so many repeated rows are each compared with their nearest few among so many others.
COMPARED_ROWS, NEIGHBOURS, CANDIDATES = 400, 3, 2000
# Rows that are alike would differ on the target this often, for it to be no luck that none does.
# Equal measurements are no luck in any case.
FEWEST_EXPECTED = 10
# These shares count as seldom, and as all but never.
SELDOM, NEVER = 0.2, 0.01


@dataclass(frozen=True, eq=False)
class Copies:
    """Rows that agree on the `columns` are copies. In `backend` each counts once. `repeats` is the
    number of times that the average row is there."""

    columns: tuple[Column, ...]
    backend: Backend
    repeats: float
    note: Note


def find_copies(
    backend: Backend, candidates: Sequence[Column], possible_ids: Collection[str]
) -> Copies | None:
    head = backend.head.labelled
    columns = _Compared(head, candidates, possible_ids)
    looked_at = list(islice(columns, MOST_LOOKED_AT))
    telling = set(_telling(head, looked_at, float(backend.stored.sum())))
    # They keep their order, so that if all are needed, their merged rows serve again below.
    few = tuple(column for column in looked_at if column in telling)
    if not few or not _has_many_repeats(rows := backend.merged_rows(few)):
        return None
    every = tuple(columns)
    floats = tuple(column for column in every if column.kind is Kind.FLOAT)

    def repeats_in(compared: tuple[Column, ...]) -> float:
        merged = rows if compared == few else backend.merged_rows(compared)
        repeats = _repeats_of_copies(merged, compared, is_whole=compared is every)
        if repeats and backend.classes.bins:  # A number must be the same, and not only its bin.
            return repeats * _has_many_repeats(
                backend.merged_rows((*compared, head.classes.column))
            )
        return repeats

    # A join may bring columns of its own. Then the measurements alone show the copies.
    tried = [every, floats] if FEWEST_MEASURED <= len(floats) < len(every) else [every]
    repeats, compared = max(((repeats_in(each), each) for each in tried), key=lambda pair: pair[0])
    if not repeats:
        return None
    once, n_rows = backend.without_copies(compared), backend.classes.n_rows
    apart = [column.name for column in every if column not in compared]
    text = (
        f"{n_rows - once.classes.n_rows:,} of the {n_rows:,} rows are copies of others"
        f"{f' but for some of {listing(apart)}' if apart else ''}, as a join, oversampling or a "
        "weight makes them. Copies stay in one fold, and count once as evidence."
    )
    return Copies(compared, once, repeats, Note(NoteKind.READING, text))


def _telling(head: Rows, columns: Iterable[Column], equals: float) -> Iterator[Column]:
    """As few columns as leave a row hardly any of its `equals`, since each costs a scan."""
    for is_float, alike in groupby(columns, lambda column: column.kind is Kind.FLOAT):
        chances = ((column, _chance_of_equals(head, column)) for column in alike)
        for column, chance in chances if is_float else sorted(chances, key=itemgetter(1)):
            yield column
            if (equals := equals * chance) < RARE_EQUALS:
                return


def _repeats_of_copies(rows: Rows, columns: tuple[Column, ...], is_whole: bool) -> float:
    """How often the average row is there, or 0 if equal rows are no copies. Rows that are equal
    only in part may be one subject's, and really differ. So their targets must never do."""
    if not _has_many_repeats(rows):
        return 0
    blocks = np.unique(rows.equals(columns), return_inverse=True)[1]
    sizes = np.bincount(blocks, rows.weights).astype(np.float64)
    is_measured = _are_measured(rows, columns, sizes)
    if not (is_measured or (is_whole and _are_beyond_chance(rows, columns, sizes))):
        return 0
    expected, observed, is_settled = _disagreements(rows, columns, blocks, sizes)
    fewest = 1 if is_measured and is_whole else FEWEST_EXPECTED
    if is_settled or expected < fewest or observed > (SELDOM if is_whole else NEVER) * expected:
        return 0
    return float(sizes @ sizes / sizes.sum())


@dataclass(frozen=True)
class _Compared:
    """The columns but for identifiers, which copies may have been given afterwards. Floats tell
    rows apart soonest, and so come first."""

    head: Rows
    candidates: Sequence[Column]
    possible_ids: Collection[str]

    def __iter__(self) -> Iterator[Column]:
        ordered = sorted(self.candidates, key=lambda column: column.kind is not Kind.FLOAT)
        return (column for column in ordered if not self._may_identify(column))

    def _may_identify(self, column: Column) -> bool:
        if column.name not in self.possible_ids or column.kind not in (Kind.TEXT, Kind.INTEGER):
            return False
        values = self.head.values(column).drop_nulls()
        share = identifiers.DISTINCT_SHARE if column.kind is Kind.TEXT else 1
        is_shown = len(values) >= min(identifiers.FEWEST_ROWS, len(self.head))
        return is_shown and values.n_unique() >= share * len(values)


def _chance_of_equals(rows: Rows, column: Column) -> float:
    """The chance that two rows have the same value."""
    shares = np.bincount(rows.ranks(column), rows.weights) / max(rows.weights.sum(), 1)
    return float(shares @ shares)


def _has_many_repeats(rows: Rows) -> bool:
    counts = rows.class_counts
    repeats = counts - np.bincount(rows.labels, minlength=len(counts))
    fills_a_class = (repeats > LEAST_SHARE_OF_A_CLASS * counts).any()
    return bool(fills_a_class or repeats.sum() > LEAST_SHARE * counts.sum())


def _are_measured(rows: Rows, columns: Sequence[Column], sizes: Floats) -> bool:
    """Whether several measurements each tell nearly all the different rows apart."""
    floats = (rows.values(column) for column in columns if column.kind is Kind.FLOAT)
    enough = identifiers.DISTINCT_SHARE * len(sizes)
    return sum(each.n_unique() >= enough for each in floats) >= FEWEST_MEASURED


def _are_beyond_chance(rows: Rows, columns: Sequence[Column], sizes: Floats) -> bool:
    """In a table of a few symbols equal rows are natural."""
    if len(sizes) <= FEW_ROWS_A_REPEAT * np.median(sizes):
        return False
    by_chance = math.prod(_chance_of_equals(rows, column) for column in columns)
    return bool(sizes @ (sizes - 1) >= BEYOND_CHANCE * by_chance * sizes.sum() ** 2)


def _disagreements(
    rows: Rows, columns: Sequence[Column], blocks: Codes, sizes: Floats
) -> tuple[float, float, bool]:
    """How often equal rows would differ on the target if they were only alike, and how often they
    do. Last is whether the columns settle the target, so that neighbours agree too."""
    fullest = np.lexsort((rows.labels, -rows.weights, blocks))
    leaders = fullest[np.unique(blocks[fullest], return_index=True)[1]]
    turns = np.random.default_rng(0).permutation(len(sizes))
    repeated, others = turns[sizes[turns] > 1][:COMPARED_ROWS], turns[:CANDIDATES]
    distances = np.where(repeated[:, None] == others, np.inf, 0).astype(np.float32)
    for column in columns:
        ranks = rows.ranks(column)[leaders].astype(np.float32)
        apart = np.abs(ranks[repeated, None] - ranks[others])
        distances += (2 * apart / max(ranks.max(), 1) if column.kind.is_ordered else apart).clip(
            0, 1
        )
    labels = rows.labels[leaders]
    differ = labels[repeated, None] != labels[others]
    nearest = np.argsort(distances, axis=1, kind="stable")[:, :NEIGHBOURS]
    # A row that is there very often must not decide alone.
    trials = np.minimum(sizes[repeated] - 1, 2)
    expected = trials @ np.take_along_axis(differ, nearest, axis=1).mean(axis=1)
    agreeing = np.bincount(blocks, rows.weights * (rows.weights - 1.0))[repeated]
    observed = trials @ (1 - agreeing / (sizes * (sizes - 1))[repeated])
    is_settled = expected < SELDOM * (trials @ differ.mean(axis=1))
    return float(expected), float(observed), bool(is_settled)
