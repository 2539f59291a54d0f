"""`selection="auto"` as docs/method.md describes it, row by row. It shares no code with rsql.

`table` is a `tests.reference.Table`. Each function that selects gives the names in column order,
and the out-of-fold loss of each number of attributes.
"""

import math
from collections import Counter
from functools import cache
from itertools import pairwise
from statistics import fmean, pstdev

import numpy as np

from tests.reference import significance

FOLDS = 5


def inner_folds(labels, seed):
    """The one rule copied from rsql: shuffle, sort by class, and deal in turn."""
    keys = np.random.default_rng(seed).permutation(len(labels))
    order = sorted(range(len(labels)), key=lambda row: (labels[row], keys[row]))
    return [order[fold::FOLDS] for fold in range(FOLDS)]


@cache
def expected_maximum(n, size, other):
    """The mean of max(M / size, (other - M) / (n - size)) for a hypergeometric M."""
    return sum(
        math.comb(other, m)
        * math.comb(n - other, size - m)
        / math.comb(n, size)
        * max(m / size, (other - m) / (n - size))
        for m in range(min(size, other) + 1)
    )


def adjusted(values, labels):
    n, by_value, by_class = len(labels), Counter(values).values(), Counter(labels).values()
    if len(by_value) < 2 or len(by_class) < 2:
        return 0
    theta = fmean(sum(expected_maximum(n, t, c) for c in by_class) for t in by_value)
    separability = fmean(sum(expected_maximum(n, c, t) for t in by_value) for c in by_class)
    chance = (theta + separability) / 2 - 1
    return 0 if 1 - chance < 1e-9 else (significance(values, labels)[0] - chance) / (1 - chance)


def part(table, name, rows):
    return [table.columns[name][row] for row in rows], [table.labels[row] for row in rows]


def ranking(table, rows):
    return sorted(table.names, key=lambda name: -round(adjusted(*part(table, name, rows)), 11))


def likelihood_terms(values, labels):
    """(θ(v) - 1) · P(t|v), for each value v and each class t that it supports."""
    n, by_class, both = len(labels), Counter(labels), Counter(zip(values, labels, strict=True))
    terms = {}
    for v, size in Counter(values).items():
        if size < n:
            shares = {
                t: (both[v, t] / size, (c - both[v, t]) / (n - size)) for t, c in by_class.items()
            }
            theta = sum(map(max, shares.values()))
            terms |= {(v, t): (theta - 1) * p for t, (p, other) in shares.items() if p > other}
    return terms


def bayes_terms(values, labels):
    """ln((M + 2π) / ((T + 2)·π))."""
    seen, both = Counter(values), Counter(zip(values, labels, strict=True))
    shares = {t: size / len(labels) for t, size in Counter(labels).items()}
    return {
        (v, t): math.log((both[v, t] + 2 * share) / ((size + 2) * share))
        for v, size in seen.items()
        for t, share in shares.items()
    }


def other_rows(table, fold):
    return sorted(set(range(len(table.labels))) - set(fold))


def with_terms(table, scores, folds, names, learn):
    """The scores, plus what each fold's attribute adds when it is learnt from the other folds."""
    scores = list(scores)
    for fold, name in zip(folds, names, strict=True):
        terms = learn(*part(table, name, other_rows(table, fold)))
        for row in fold:
            value = table.columns[name][row]
            scores[row] = {t: own + terms.get((value, t), 0) for t, own in scores[row].items()}
    return scores


def losses(labels, scores, costs):
    sizes = Counter(labels)
    precedence = sorted(sizes, key=lambda t: (-sizes[t], str(t)))
    winners = [next(t for t in precedence if s[t] >= max(s.values()) - 1e-9) for s in scores]
    return [costs.get(pair, pair[0] != pair[1]) for pair in zip(labels, winners, strict=True)]


def tuned_losses(labels, scores, costs):
    """For two classes: after the least shift of the rarer one that lowers the cost most."""
    common, rare = sorted(set(labels), key=lambda t: (-labels.count(t), str(t)))
    flips = sorted({round(each[common] - each[rare], 8) for each in scores})
    shifts = [0, *map(fmean, pairwise([flips[0] - 1, *flips, flips[-1] + 1]))]
    shifted = ([{**each, rare: each[rare] + shift} for each in scores] for shift in shifts)
    return min((losses(labels, each, costs) for each in shifted), key=sum)


def auc(labels, scores):
    """The mean over the classes, each judged by its lead over the best of the others."""
    areas = []
    for t in set(labels):
        leads = [round(s[t] - max(s[other] for other in s if other != t), 9) for s in scores]
        inside = [lead for lead, label in zip(leads, labels, strict=True) if label == t]
        outside = [lead for lead, label in zip(leads, labels, strict=True) if label != t]
        areas.append(fmean([(a > b) + (a == b) / 2 for a in inside for b in outside]))
    return fmean(areas)


def likelihood_selection(table, seed, costs=None):
    labels, width = table.labels, len(table.names)
    folds = inner_folds(labels, seed)
    rankings = [ranking(table, other_rows(table, fold)) for fold in folds]
    scores = [[dict.fromkeys(labels, 0.0) for _ in labels]]
    for names in zip(*rankings, strict=True):
        scores.append(with_terms(table, scores[-1], folds, names, likelihood_terms))
    if costs:
        lengths = sorted({min(round(1.35**power), width) for power in range(16)})
        by_length = {k: tuned_losses(labels, scores[k], costs) for k in lengths}
    else:
        by_length = {k: losses(labels, scores[k], {}) for k in range(1, width + 1)}
    curve = {k: fmean(each) for k, each in by_length.items()}
    lowest = min(curve, key=curve.get)
    margin = pstdev(map(float, by_length[lowest])) / math.sqrt(len(labels)) / 2
    areas = {k: auc(labels, scores[k]) for k in curve if curve[k] <= curve[lowest] + margin}
    length = min(k for k in areas if areas[k] >= max(areas.values()) - 0.001)
    if not costs:
        curve[0] = 1 - max(Counter(labels).values()) / len(labels)
        if curve[lowest] > curve[0] + margin:
            length = 0
    chosen = ranking(table, range(len(labels)))[:length]
    return [name for name in table.names if name in chosen], curve


def log_loss(labels, scores):
    return fmean(
        math.log(sum(map(math.exp, each.values()))) - each[label]
        for label, each in zip(labels, scores, strict=True)
    )


def bayes_selection(table, seed):
    labels, folds = table.labels, inner_folds(table.labels, seed)
    prior = {t: math.log(size / len(labels)) for t, size in Counter(labels).items()}
    scores, chosen, curve = [prior] * len(labels), [], {}
    slight = 0.001 * log_loss(labels, scores)
    candidates = ranking(table, range(len(labels)))
    while True:
        curve[len(chosen)] = fmean(losses(labels, scores, {}))
        trials = {
            name: with_terms(table, scores, folds, [name] * FOLDS, bayes_terms)
            for name in candidates
            if name not in chosen
        }
        gains = {n: log_loss(labels, scores) - log_loss(labels, s) for n, s in trials.items()}
        if max(gains.values(), default=0) <= slight:
            return [name for name in table.names if name in chosen], curve
        chosen.append(max(gains, key=gains.get))
        scores = trials[chosen[-1]]
