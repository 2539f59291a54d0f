"""A plan as SQL for a person to review: each term's table written once, under its columns'
names."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from sqlglot import exp

from rsql.encoding.attribute import MISSING, Attribute, Floats, n_codes
from rsql.engine.queries.scoring import LIST_SLOTS, Scoring
from rsql.engine.queries.statements import Staged
from rsql.engine.queries.syntax import (
    Node,
    call,
    case,
    column,
    double,
    every,
    fill,
    integer,
    is_null,
    named,
    number_of,
    slug,
    total,
)
from rsql.engine.queries.values import comparable, is_among
from rsql.scoring.routes import Term

# With more terms or bins, effects are summed where they are written, and bins found in two steps.
MOST_EFFECTS, MOST_BRANCHES = 200, 64
_STEPS = {"rsql_value": "rsql_inputs", "rsql_code": "rsql_cells", "rsql_score": "rsql_scores"}


@dataclass
class Readable(Scoring):
    """`labels` are those of the classes, which name their scores."""

    labels: Sequence[str] = ()

    def staged(self) -> Staged:
        staged = super().staged()
        (_, values), *later = staged.stages
        shared = set(self._values.values())
        values = [x for x in values if x.alias in shared or not x.alias.startswith("rsql_value_")]
        effects = [named(self._effect(term, t), name) for (term, t), name in self._effects.items()]
        place = int(bool(later) and later[0][0] == "rsql_code")
        later[place:place] = [("rsql_effects", effects)] if effects else []
        nodes = [*(x for _, stage in later for x in stage), *staged.outputs.values()]
        read = {each.name for node in nodes for each in node.find_all(exp.Column)}
        later = [
            (name, [x for x in own if name != "rsql_code" or x.alias in read])
            for name, own in later
        ]
        stages = [("rsql_value", values), *(each for each in later if each[1])]
        for node in (*values, *nodes, *staged.joins):
            for name in node.find_all(exp.Identifier):
                if not name.quoted and name.this in self._names:
                    name.set("this", self._names[name.this])
        return staged._replace(stages=[(_STEPS.get(name, name), own) for name, own in stages])

    @cached_property
    def _values(self) -> dict[Attribute, str]:
        """Attributes of one column share its value."""
        firsts: dict[object, str] = {}
        return {
            a: firsts.setdefault(
                comparable(a, self.dialect, self._stored(a.column)), f"rsql_value_{slot}"
            )
            for a, slot in self._slots.items()
        }

    @cached_property
    def _effects(self) -> dict[tuple[Term, int], str]:
        """If terms add to only one score, each has a column."""
        terms = (
            [x for x in self.plan.lookups[0].terms if x.attributes not in self._joined]
            if self.plan.lookups
            else []
        )
        own = [(x, t) for x in terms for t in range(x.contributions.shape[1]) if _adds_to(x, t)]
        is_few = len({t for _, t in own}) == 1 and len(own) <= MOST_EFFECTS
        return {pair: f"rsql_effect_{index}" for index, pair in enumerate(own) if is_few}

    @cached_property
    def _names(self) -> Mapping[str, str]:
        """Each working column's name for a reader, by the name that it has so far."""
        wanted = {self._values[a]: a.name for a in reversed(self._slots)}
        wanted |= {f"rsql_code_{slot}": f"{a.name[:36]} cell" for a, slot in self._slots.items()}
        for (term, _), name in self._effects.items():
            wanted[name] = " by ".join(a.name for a in term.attributes)[:36] + " effect"
        for subset, alias in self._joined.items():
            wanted[alias] = " by ".join(a.name for a in subset)[:36] + " table"
        for index, attribute in enumerate(self.plan.pointed):
            wanted |= {
                f"rsql_{x}_{index}": f"{attribute.name[:36]} {x}" for x in ("points", "claim")
            }
        for t, label in enumerate(self.labels):
            wanted |= {f"rsql_{x}_{t}": f"{x} {label}" for x in ("score", "odds", "merit")}
        wanted |= {} if self.labels else {"rsql_score_0": "score"}
        # No name may be that of a step, or of a column that keeps its own.
        kept = [x for name, stage in self.plan.stages.items() for x in (name, *stage)]
        taken, names = (
            {*kept, "exposure", "inputs", "cells", "effects", "scores", "outputs"} - {"score"},
            {},
        )
        taken |= {f"feature_{index}" for index in range(len(self.plan.features))}
        for old in sorted(wanted, key=lambda name: (len(name), name)):
            taken.add(own := slug(wanted[old], taken))
            names[old] = f"rsql_{own}"
        return names

    def _has_lists(self, term: Term) -> bool:
        return self.dialect.item_form is not None

    def _value(self, attribute: Attribute) -> str:
        return self._values[attribute]

    def _code(self, attribute: Attribute) -> Node:
        x, edges = column(self._value(attribute)), attribute.edges
        if edges and self.dialect.prefers_lists:
            code = fill(
                "$bin + 1", bin=call("WIDTH_BUCKET", x, self.dialect.listed([*map(double, edges)]))
            )
            twins = (
                case([(is_among(x, attribute.twins, self.dialect), integer(1))], integer(0))
                if attribute.twins
                else None
            )
            apart = [
                (is_among(x, [v], self.dialect), integer(c))
                for v, c in attribute.special_codes.items()
            ]
            return case(
                [(is_null(x.copy()), integer(MISSING)), *apart],
                total([code, twins]) if twins else code,
            )
        if attribute.is_plain and len(attribute.symbols):
            known = [self.dialect.literal(each) for each in attribute.symbols]
            if place := self.dialect.place_among(x, known):
                return call(
                    "COALESCE",
                    place,
                    case([(is_null(x.copy()), integer(MISSING))], integer(attribute.unseen)),
                )
        return self._by_value(attribute, {code: integer(code) for code in range(attribute.size)})

    def _by_value(self, attribute: Attribute, results: Mapping[int, Node]) -> Node:
        """A CASE that gives each code's result, and 0 for a code with none."""
        x, dialect, zero = column(self._value(attribute)), self.dialect, double(0)
        missing = (is_null(x.copy()), results.get(MISSING, zero.copy()))
        if attribute.edges is None:
            members = [
                (own, results[c]) for c, own in enumerate(attribute.members, 1) if c in results
            ]
            rest = results.get(attribute.unseen, zero)
            if not attribute.is_plain:
                return case(
                    [missing, *((is_among(x, own, dialect), y) for own, y in members)], rest
                )
            listed = case([(dialect.literal(own), y) for (own,), y in members], rest, x)
            return case([missing], listed) if MISSING in results else listed
        apart = [
            (is_among(x, [v], dialect), results.get(c, zero.copy()))
            for v, c in attribute.special_codes.items()
        ]

        def below(edge: float) -> Node:
            twin = attribute.twin_of.get(edge)
            tests = [exp.NEQ(this=x.copy(), expression=double(twin))] if twin is not None else []
            return every([exp.LT(this=x.copy(), expression=dialect.double(edge)), *tests])

        *bins, last = (
            results.get(code, zero.copy()) for code in range(1, len(attribute.edges) + 2)
        )
        branches = list(zip(map(below, attribute.edges), bins, strict=True))
        if len(branches) > MOST_BRANCHES:
            runs = (
                branches[start : start + MOST_BRANCHES // 2]
                for start in range(0, len(branches), MOST_BRANCHES // 2)
            )
            branches = [(run[-1][0], case(run[:-1], run[-1][1])) for run in runs]
        return case([missing, *apart, *branches], last)

    def _inline(self, terms: Sequence[Term], t: int) -> list[Node]:
        own = ((x, self._effects.get((x, t))) for x in terms if _adds_to(x, t))
        return [column(name) if name else self._effect(term, t) for term, name in own]

    def _effect(self, term: Term, t: int) -> Node:
        """Of many classes, each finds a row's cell once, and has only a list of its own."""
        first, *others = term.attributes
        is_shared = sum(_adds_to(term, x) for x in range(term.contributions.shape[1])) > 1
        if not (others or is_shared or self.dialect.prefers_lists):
            return self._by_value(first, self._cells(term, t))
        codes = [column(f"rsql_code_{self._slots[each]}") for each in term.attributes]
        code = number_of(codes, [each.size for each in term.attributes], in_doubles=False)
        is_dense = n_codes(term.attributes) <= min(LIST_SLOTS, 16 + 8 * len(term.values))
        if term.lines and not self.dialect.prefers_lists:
            is_dense = False
        if not (is_dense and (adds := self._picked(term, term.contributions[:, t], code))):
            return case([(integer(c), x) for c, x in self._cells(term, t).items()], double(0), code)
        if not (term.lines and term.lines.slopes[:, t].any()):
            return adds
        edges, lows = first.edges or (), self._picked(term, term.lines.lows, code)
        slope, x = self._picked(term, term.lines.slopes[:, t], code), column(self._value(first))
        inside = call(
            "LEAST", call("GREATEST", x, double(min([*edges, *first.twins]))), double(edges[-1])
        )
        line = "$adds + $slope * (COALESCE($x, 0e0) - $low)"
        return fill(line, adds=adds, slope=slope, x=inside, low=lows)

    def _picked(self, term: Term, amounts: Floats, code: Node) -> Node | None:
        dense = np.zeros(n_codes(term.attributes))
        dense[term.values] = amounts
        return self.dialect.item_of([*map(double, dense.tolist())], code.copy())

    def _cells(self, term: Term, t: int) -> dict[int, Node]:
        """What each cell adds, if it adds anything."""
        pairs = zip(term.values.tolist(), term.contributions[:, t].tolist(), strict=True)
        cells = {code: double(adds) for code, adds in pairs if adds}
        for i in np.flatnonzero(term.lines.slopes[:, t]) if term.lines else ():
            assert term.lines
            x, code, (slopes, lows) = (
                column(self._value(term.attributes[0])),
                int(term.values[i]),
                term.lines,
            )
            run = (
                fill("($x + $low)" if lows[i] < 0 else "($x - $low)", x=x, low=abs(lows[i]))
                if lows[i]
                else x
            )
            line = "$adds - $slope * $run" if slopes[i, t] < 0 else "$adds + $slope * $run"
            cells[code] = fill(
                line, adds=term.contributions[i, t], slope=abs(slopes[i, t]), run=run
            )
        return dict(sorted(cells.items()))


def _adds_to(term: Term, t: int) -> bool:
    return bool(term.contributions[:, t].any() or (term.lines and term.lines.slopes[:, t].any()))
