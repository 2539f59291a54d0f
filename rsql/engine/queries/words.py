"""Rows with their attributes' codes packed into a few whole numbers.

A search groups the rows by one set of attributes after another. With the words stored, each set
costs a mask on a column or two, where the source would have many columns to read and to bin.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from rsql.encoding.attribute import Attribute, AttributeSet
from rsql.encoding.columns import Kind
from rsql.encoding.target import Classes
from rsql.engine.queries.bins import codes_by_key
from rsql.engine.queries.dialects import SPARK
from rsql.engine.queries.labelled import Labelled, key_names
from rsql.engine.queries.syntax import (
    Node,
    Query,
    Steps,
    cast,
    column,
    columns,
    fill,
    named,
    number_of,
    pipeline,
    select,
)
from rsql.engine.queries.values import symbol_code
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
