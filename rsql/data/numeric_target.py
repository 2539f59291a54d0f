"""A target that is a number: its checks, and the classes into which the papers' methods cut it."""

from dataclasses import replace

from rsql.backends.scanner import Scanner
from rsql.encoding.attribute import Attribute
from rsql.encoding.classes import Target
from rsql.encoding.edges import Binning
from rsql.errors import RsqlError
from rsql.stats.tally import Tally

CLASSES = 5
LARGEST = 1e100  # so that sums of squares stay finite
_TOO_LOW, _NEGATIVE, _TOO_HIGH = 1, 2, 4


def cut_target(scanner: Scanner, target: Target) -> tuple[Target, bool]:
    """The target with its quantile edges, and whether any of its values is negative."""
    column = target.column
    backend = scanner.backend([], replace(target, edges=()))
    (signs,) = backend.aggregate([(Attribute(column, (-LARGEST, 0.0, LARGEST)),)])
    if {_TOO_LOW, _TOO_HIGH} & set(signs.values.tolist()):
        raise RsqlError(
            f"The target {column.name!r} holds an infinite value, or one past {LARGEST:g}, which "
            "no mean can take in. Drop those rows, or make those cells missing."
        )
    binning = Binning(CLASSES, "quantile", numeric=frozenset([column.name]))
    (tally,) = backend.tally([column], binning, ())
    assert isinstance(tally, Tally)
    edges = tally.resolve(binning, 1)[0].edges
    if not edges:
        fault = "has one sample" if backend.classes.n_rows == 1 else "is constant"
        raise RsqlError(
            f"The target {column.name!r} {fault}, so there is nothing to predict. Choose another "
            "target, or add rows with other values."
        )
    return replace(target, edges=edges), _NEGATIVE in signs.values
