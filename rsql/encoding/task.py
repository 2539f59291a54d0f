"""Whether a numeric target of few values holds classes or a number.

`_rsql_target_column` in the macros makes the same guess.
"""

import numpy as np

from rsql.encoding.attribute import as_doubles
from rsql.encoding.columns import Kind
from rsql.encoding.target import Classes

# Up to so many values are taken for levels, even with fractions.
FEW_LEVELS = 5
# Up to so many whole numbers are codes, as the ten digits are, unless most are seen only once.
FEW_CODES = 10
# Counts thin out: at one end they have under this share of the rows that their peak has.
THIN_END = 0.1
# By chance, the roots of neighbouring frequencies differ by about the first of these.
CHANCE_STEP, SMOOTH_STEP = 0.6, 1.0
# Codes of about equal frequency raise no doubt, unless they are as few as a rating's, or many.
RATING_SIZES, MANY_CODES, ABOUT_EQUAL = range(4, 8), 30, 3


def is_measure(classes: Classes) -> bool:
    """Measurements have fractions, or seldom repeat. Amounts are mostly 0, and else far apart.
    Counts rise to one peak, and thin out. Many values need only be smooth, as ages are, unless they
    are equally common by design."""
    kind, size = classes.column.kind, len(classes)
    if not kind.is_amount or size <= FEW_LEVELS:
        return False
    values, rows = as_doubles(classes.symbols), classes.counts
    if not np.isfinite(values).all():
        return False
    if kind is Kind.DURATION or (values % 1).any() or 2 * (rows == 1).sum() > size:
        return True
    if size <= FEW_CODES:
        return False
    if 2 * rows[values == 0].sum() > rows.sum() and values[-1] - values[0] > 2 * size:
        return True
    roots = np.sqrt(rows)
    detours = np.abs(np.diff(roots)).sum() - (2 * roots.max() - roots[0] - roots[-1])
    if size > MANY_CODES and np.ptp(rows) > 1 and detours <= SMOOTH_STEP * size:
        return True
    return bool(min(rows[0], rows[-1]) < THIN_END * rows.max() and detours <= CHANCE_STEP * size)


def may_be_measure(classes: Classes) -> bool:
    """Whether numbers that are taken for classes could as well be a rating or a count."""
    size, rows = len(classes), classes.counts
    if not classes.column.kind.is_amount or size < 3:
        return False
    return size in RATING_SIZES or size > MANY_CODES or bool(rows.max() > ABOUT_EQUAL * rows.min())
