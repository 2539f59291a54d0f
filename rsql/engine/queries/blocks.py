"""Queries about blocks: the rows that agree on some attributes.

A search groups the rows by one set of attributes after another. So their codes are packed into a
few whole numbers, called words, and each set costs a mask on a column or two.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from rsql.encoding.attribute import Attribute, AttributeSet
from rsql.encoding.columns import Kind
from rsql.encoding.target import Classes
from rsql.engine.queries.dialects import SPARK
from rsql.engine.queries.syntax import (
    Node,
    Query,
    Steps,
    call,
    case,
    cast,
    column,
    columns,
    fill,
    integer,
    named,
    number_of,
    pipeline,
    select,
    text,
)
from rsql.engine.queries.tables import Labelled, key_names
from rsql.engine.queries.values import codes_by_key, fingerprint, symbol_code
from rsql.stats.blocks import Matrix, code_matrix

# A word is summed in doubles, which are exact this far.
WORD = 2**52
# With more, finding a symbol's code costs too much, and the symbol itself is a word.
MOST_SYMBOLS = 64


def _is_loose(attribute: Attribute) -> bool:
    return attribute.is_plain and len(attribute.symbols) > MOST_SYMBOLS


def _base(attribute: Attribute) -> int:
    """A power of two, so that a mask can pick the digit."""
    return WORD if _is_loose(attribute) else 1 << (len(codes_by_key(attribute)) - 1).bit_length()


@dataclass(frozen=True, eq=False)
class Words:
    """`stored` names a table that holds the result of `query`."""

    rows: Labelled
    classes: Classes
    attributes: AttributeSet
    stored: str | None = None

    @cached_property
    def _members(self) -> dict[str, dict[Attribute, int]]:
        """Each word's attributes with their bases, the highest digit first."""
        words: list[dict[Attribute, int]] = []
        for attribute in sorted(self.attributes, key=_is_loose):
            base = _base(attribute)
            if not words or _is_loose(attribute) or math.prod(words[-1].values()) * base > WORD:
                words.append({})
            words[-1][attribute] = base
        return {f"w{index}": word for index, word in enumerate(words)}

    @property
    def names(self) -> list[str]:
        return list(self._members)

    def _digits(self, name: str) -> Iterator[tuple[Attribute, int, int]]:
        """A word's attributes, each with its base and the value of its place."""
        place = math.prod(self._members[name].values())
        for attribute, base in self._members[name].items():
            place //= base
            yield attribute, base, place

    def steps(self) -> Steps:
        """The step `words`: the words, `class_code` and `weight` of each labelled row."""
        dialect = self.rows.dialect
        if self.stored:
            kept = [*map(self._as_stored, self.names), *columns(["class_code", "weight"])]
            return {"words": select(kept, self.stored)}
        keys = dict(zip(self.attributes, columns(key_names(len(self.attributes))), strict=True))
        words = []
        for name, members in self._members.items():
            if _is_loose(first := next(iter(members))):
                words.append(named(keys[first], name))
                continue
            digits = [
                symbol_code(keys[a], a.symbols, dialect) if a.is_plain else keys[a] for a in members
            ]
            number = number_of(digits, list(members.values()), in_doubles=True)
            words.append(named(cast(number, "BIGINT"), name))
        code = cast(symbol_code(column("label"), self.classes.symbols, dialect), "SMALLINT")
        last = select([*words, named(code, "class_code"), column("weight")], "coded")
        steps = self.rows.coded(self.attributes, as_digits=True)
        if dialect != SPARK:
            return steps | {"words": last}
        # Spark would push a test of the words down to their columns, and restate it for every
        # subset of those columns' new names until its heap is gone. A generator stops it.
        fence = "SELECT INLINE(ARRAY(STRUCT($all))) FROM packed"
        kept = columns([*self.names, "class_code", "weight"])
        return steps | {"packed": last, "words": fill(fence, all=kept)}

    def _as_stored(self, name: str) -> Node:
        """Text that is read back would take the connection's collation."""
        first = next(iter(self._members[name]))
        is_text = _is_loose(first) and first.column.kind is Kind.TEXT
        return named(self.rows.dialect.exact(column(name)), name) if is_text else column(name)

    def query(self) -> Query:
        return pipeline(self.steps(), fill("SELECT * FROM words"))

    def masked(self, subset: AttributeSet) -> list[Node]:
        """Keys, made of the words, on which two rows agree exactly if they agree on the subset."""
        keys, wanted = [], set(subset)
        for name, members in self._members.items():
            if wanted.issuperset(members):
                keys.append(column(name))
            elif mask := sum((b - 1) * place for a, b, place in self._digits(name) if a in wanted):
                keys.append(fill("$word & $mask", word=column(name), mask=mask))
        return keys

    def codes(self, fetched: pl.DataFrame) -> Matrix:
        """Each attribute's, from rows with the words."""
        matrix = code_matrix(self.attributes, len(fetched))
        found = dict(zip(self.attributes, matrix, strict=True))
        for name in self.names:
            for attribute, base, place in self._digits(name):
                if _is_loose(attribute):
                    found[attribute][:] = attribute.encode(fetched[name])
                else:
                    keys = fetched[name].to_numpy() // place % base
                    found[attribute][:] = np.take(codes_by_key(attribute), keys)
        return matrix


def _hash(words: Words, subset: AttributeSet) -> Node:
    return fingerprint(words.masked(subset), words.rows.dialect)


def _keys(words: Words, subset: AttributeSet) -> tuple[list[Node], list[str]]:
    """What tells the subset's blocks apart, and its names. The hash `block` is one of them.

    No later step may rename the columns under a hash. Spark would restate what it knows of the
    hash for every subset of the new names, and run out of memory.
    """
    keys = [*words.masked(subset), _hash(words, subset)]
    names = [*key_names(len(keys) - 1), "block"]
    return list(map(named, keys, names)), names


def sizes(words: Words, subset: AttributeSet, within: str | None) -> Query:
    """How many `blocks` of `t` rows hold `m` rows of a class: of all, or `within` stored hashes."""
    steps, (keys, names) = words.steps(), _keys(words, subset)
    steps["keyed"] = select([*keys, *columns(["class_code", "weight"])], "words")
    restriction = f"WHERE block IN (SELECT block FROM {within})" if within else ""
    names = names[:-1] or names
    steps["cells"] = fill(
        f"SELECT $keys, class_code, $rows AS m FROM keyed {restriction} GROUP BY $keys, class_code",
        keys=columns(names),
        rows=words.rows.rows,
    )
    steps["sized"] = fill(
        "SELECT class_code, m, CAST(SUM(m) OVER (PARTITION BY $keys) AS BIGINT) AS t FROM cells",
        keys=columns(names),
    )
    last = "SELECT class_code, m, t, COUNT(*) AS blocks FROM sized GROUP BY class_code, m, t"
    return pipeline(steps, fill(last))


def mixed_blocks(words: Words, subset: AttributeSet, limit: int | None = None) -> Query:
    """The hashes of blocks that may hold two classes; with a limit, the smallest blocks.

    Rows under any other hash are surely in a pure block. These are then grouped exactly.
    """
    steps = words.steps()
    steps["hashed"] = fill(
        "SELECT $block AS block, class_code FROM words", block=_hash(words, subset)
    )
    last = (
        "SELECT block, COUNT(*) AS size FROM hashed"
        " GROUP BY block HAVING MIN(class_code) < MAX(class_code)"
    )
    return pipeline(steps, fill(f"{last} ORDER BY size, block LIMIT {limit}" if limit else last))


def _verdicts(words: Words, condition: Node) -> Query:
    """The distinct rows. A `verdict` is a row's class code, or 0 when an identical row has another
    class."""
    return fill(
        "SELECT $words, CASE WHEN MIN(class_code) = MAX(class_code) THEN MIN(class_code) ELSE 0 END"
        " AS verdict FROM words WHERE $condition GROUP BY $words",
        words=columns(words.names),
        condition=condition,
    )


def verdicts(words: Words, step: int) -> Query:
    """Draw about one in `step` of the distinct rows."""
    is_drawn = fill("$block % $step = 0", block=_hash(words, words.attributes), step=step)
    return pipeline(words.steps(), _verdicts(words, is_drawn))


def conflicts(words: Words, chosen: AttributeSet, preserve: str, within: str, limit: int) -> Query:
    """Rows that the `chosen` attributes fail to tell apart, from blocks with the stored hashes.

    Two rows must stay apart when their verdicts differ or, to preserve "pairs", when either is 0.
    """
    steps, (keys, names) = words.steps(), _keys(words, chosen)
    is_within = fill(f"$block IN (SELECT block FROM {within})", block=_hash(words, chosen))
    steps["verdicts"] = _verdicts(words, is_within)
    steps["keyed"] = fill("SELECT *, $keys FROM verdicts", keys=keys)
    steps["compared"] = fill(
        "SELECT *, MIN(verdict) OVER (PARTITION BY $block) AS lowest,"
        " MAX(verdict) OVER (PARTITION BY $block) AS highest,"
        " COUNT(*) OVER (PARTITION BY $block) AS members,"
        " ROW_NUMBER() OVER (PARTITION BY $block, verdict ORDER BY $shuffled) AS place"
        " FROM keyed",
        block=columns(names),
        shuffled=_hash(words, words.attributes),
    )
    undecided = " OR (lowest = 0 AND members > 1)" if preserve == "pairs" else ""
    last = fill(
        f"SELECT $words, verdict FROM compared WHERE place <= 2 AND (lowest < highest{undecided})"
        " ORDER BY $block, place LIMIT $limit",
        words=columns(words.names),
        block=columns(reversed(names)),
        limit=limit,
    )
    return pipeline(steps, last)


def positive_rows(
    rows: Labelled, classes: Classes, attributes: Sequence[Attribute], kept: dict[str, str]
) -> Query:
    """The rows whose block holds one class. `kept` maps the source's columns to output names."""
    steps = rows.coded(attributes, carry=list(kept))
    code = cast(symbol_code(column("label"), classes.symbols, rows.dialect), "SMALLINT")
    steps["classed"] = fill("SELECT *, $code AS class_code FROM coded", code=code)
    block = "PARTITION BY $keys" if attributes else ""
    steps["compared"] = fill(
        f"SELECT *, MIN(class_code) OVER ({block}) = MAX(class_code) OVER ({block}) AS is_pure"
        " FROM classed",
        keys=columns(key_names(len(attributes))),
    )
    picked = [named(column(alias), name, quoted=True) for alias, name in kept.items()]
    return pipeline(steps, fill("SELECT $picked FROM compared WHERE is_pure", picked=picked))


def partition(
    rows: Labelled, classes: Classes, attributes: Sequence[Attribute], names: Sequence[str]
) -> Query:
    """A row for each block. `names` name its values, its rows, and its count of each class."""
    keys = key_names(len(attributes))
    shown, carry = [], []
    for key, attribute in zip(keys, attributes, strict=True):
        if not attribute.is_plain:
            labels = enumerate(attribute.labels)
            branches = [(integer(code), text(label)) for code, label in labels if label]
            shown.append(case(branches, rows.dialect.literal(None), column(key)))
        elif attribute.column.kind in (Kind.TEXT, Kind.INTEGER, Kind.FLOAT):
            shown.append(column(key))
        else:
            carry.append(attribute.column.alias)
            shown.append(call("MIN", column(attribute.column.alias)))
    shown.append(rows.rows)
    for symbol in classes.symbols:
        in_class = "CAST(SUM(CASE WHEN label = $symbol THEN weight ELSE 0 END) AS BIGINT)"
        shown.append(fill(in_class, symbol=rows.dialect.literal(symbol)))
    aliased = [named(node, name, quoted=True) for node, name in zip(shown, names, strict=True)]
    last = select(aliased, "coded")
    if keys:
        last.group_by(*columns(keys, "coded"), copy=False)
    return pipeline(rows.coded(attributes, carry=carry), last)


def leading_cells(rows: Labelled, attributes: Sequence[Attribute], limit: int) -> Query:
    """The (block, class) cells with the most rows `m`, each with its block's rows `t`."""
    keys = key_names(len(attributes))
    steps = rows.coded(attributes)
    steps["cells"] = fill(
        "SELECT $keys, label, $rows AS m FROM coded GROUP BY $keys, label",
        keys=columns(keys),
        rows=rows.rows,
    )
    last = fill(
        "SELECT *, CAST(SUM(m) OVER (PARTITION BY $keys) AS BIGINT) AS t FROM cells"
        " ORDER BY m DESC, t, $order LIMIT $limit",
        keys=columns(keys),
        order=columns([*keys, "label"]),
        limit=limit,
    )
    return pipeline(steps, last)
