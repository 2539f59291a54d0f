"""A plain, slow implementation of the method in exact fractions. It shares no code with rsql."""

import math
from bisect import bisect_right
from collections import Counter, defaultdict
from fractions import Fraction
from itertools import combinations


def is_missing(value):
    return value is None or value != value


def width_edges(values, bins):
    low, high = min(values), max(values)
    edges = [low + j * (high - low) / bins for j in range(1, bins)]
    p = 10.0 ** (13 - math.floor(math.log10(max(abs(low), abs(high)))))
    if (high - low) / bins >= 100 / p:
        edges = [math.floor(edge * p + 0.5) / p for edge in edges]
    return sorted(set(edges))


def quantile_edges(values, bins):
    counts, distinct = Counter(values), sorted(set(values))
    heavy = [value for value in distinct if counts[value] * bins >= len(values)]
    rest = sorted(value for value in values if value not in heavy)
    edges = {*heavy, *(distinct[distinct.index(v) + 1] for v in heavy if v != distinct[-1])}
    k = max(2, bins - len(heavy))
    edges |= {rest[j * len(rest) // k] for j in range(1, k) if rest}
    return sorted(edges - {distinct[0]})


def edges_of(column, bins=10, binning="auto"):
    """None if the column is symbolic."""
    present = [value for value in column if not is_missing(value)]
    if bins is None or len(set(present)) <= bins or isinstance(present[0], str):
        return None
    finite = [float(value) for value in present if math.isfinite(value)]
    if binning != "quantile":
        edges = width_edges(finite, bins)
        fullest = max(Counter(bisect_right(edges, value) for value in finite).values())
        if binning == "width" or 2 * fullest <= len(finite):
            return edges
    return quantile_edges(finite, bins)


def encode(column, edges):
    return [
        None if is_missing(value) else value if edges is None else bisect_right(edges, value)
        for value in column
    ]


class Table:
    """The labelled rows of a Polars frame, as symbols."""

    def __init__(self, frame, target="class", **binning):
        labelled = [row for row in frame.to_dicts() if not is_missing(row[target])]
        self.labels = [row[target] for row in labelled]
        self.raw = {n: [row[n] for row in labelled] for n in frame.columns if n != target}
        self.edges = {name: edges_of(values, **binning) for name, values in self.raw.items()}
        self.columns = {name: encode(self.raw[name], self.edges[name]) for name in self.raw}
        self.names = list(self.columns)

    def blocks(self, names):
        found = defaultdict(list)
        for row, label in enumerate(self.labels):
            found[tuple(self.columns[name][row] for name in names)].append(label)
        return found

    def dependency(self, names):
        pure = sum(len(block) for block in self.blocks(names).values() if len(set(block)) == 1)
        return pure / len(self.labels)

    def surprise(self, names):
        n, totals = len(self.labels), Counter(self.labels)
        return -sum(
            m * math.log2((m - 1 + totals[label] / n) / len(block)) / n
            for block in self.blocks(names).values()
            for label, m in Counter(block).items()
        )

    def is_enough(self, names, preserve="positive_region"):
        """Without pairs of rows, so that it also serves on thousands of them."""
        if preserve == "positive_region":
            return self.dependency(names) == self.dependency(self.names)
        kinds, classes = defaultdict(set), defaultdict(set)
        for row, label in enumerate(self.labels):
            key = tuple(self.columns[name][row] for name in names)
            kinds[key].add(tuple(column[row] for column in self.columns.values()))
            classes[key].add(label)
        return all(len(kinds[key]) == 1 or len(classes[key]) == 1 for key in kinds)

    def is_reduct(self, names, preserve="positive_region"):
        smaller = ([other for other in names if other != name] for name in names)
        return self.is_enough(names, preserve) and not any(
            self.is_enough(s, preserve) for s in smaller
        )

    def apart(self, first, second, similarity=None):
        """The attributes that tell two rows apart."""
        found = set()
        for name in self.names:
            if similarity is None or self.edges[name] is None:
                if self.columns[name][first] != self.columns[name][second]:
                    found.add(name)
                continue
            x, y = self.raw[name][first], self.raw[name][second]
            finite = [v for v in self.raw[name] if not is_missing(v) and math.isfinite(v)]
            reach = (1 - similarity + 1e-9) * (max(finite) - min(finite))
            if is_missing(x) or is_missing(y):
                if is_missing(x) != is_missing(y):
                    found.add(name)
            elif x != y and not abs(x - y) <= reach:
                found.add(name)
        return frozenset(found)

    def opposed(self, similarity=None):
        pairs = combinations(range(len(self.labels)), 2)
        return {
            (a, b): self.apart(a, b, similarity)
            for a, b in pairs
            if self.labels[a] != self.labels[b]
        }

    def reducts(self, preserve="positive_region", similarity=None):
        """All of them from the whole distinction table, shortest first and then by position."""
        opposed = self.opposed(similarity)
        undecided = {row for pair, apart in opposed.items() if not apart for row in pair}
        required = {
            apart
            for pair, apart in opposed.items()
            if apart and (preserve == "pairs" or not undecided.issuperset(pair))
        }
        found = []
        for size in range(len(self.names) + 1):
            for names in combinations(self.names, size):
                is_new = not any(set(shorter) <= set(names) for shorter in found)
                if is_new and all(row.intersection(names) for row in required):
                    found.append(list(names))
        return found


def significance(values, labels):
    """σ, AE and CE from the paper's probabilities, with every empty cell."""
    n, by_value, by_class = len(labels), Counter(values), Counter(labels)
    both = Counter(zip(values, labels, strict=True))
    if len(by_value) < 2 or len(by_class) < 2:
        return 0, 0, 0
    powers = [
        sum(
            max(Fraction(both[v, t], size), Fraction(c - both[v, t], n - size))
            for t, c in by_class.items()
        )
        for v, size in by_value.items()
    ]
    separations = [
        sum(
            max(Fraction(both[v, t], c), Fraction(size - both[v, t], n - c))
            for v, size in by_value.items()
        )
        for t, c in by_class.items()
    ]
    to_class, to_attribute = sum(powers) / len(powers) - 1, sum(separations) / len(separations) - 1
    return float((to_class + to_attribute) / 2), float(to_class), float(to_attribute)


def likelihoods(table, names, row):
    """Equation 4.1, for one of the table's own rows."""
    n, by_class = len(table.labels), Counter(table.labels)
    totals = dict.fromkeys(by_class, 0.0)
    for name in names:
        column = table.columns[name]
        inside = Counter(t for v, t in zip(column, table.labels, strict=True) if v == column[row])
        size = inside.total()
        if size < n:
            shares = {
                t: (Fraction(inside[t], size), Fraction(c - inside[t], n - size))
                for t, c in by_class.items()
            }
            theta = sum(map(max, shares.values()))
            for t, (given, otherwise) in shares.items():
                totals[t] += float((theta - 1) * given) if given > otherwise else 0
    return totals
