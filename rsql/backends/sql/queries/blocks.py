"""Queries on the blocks into which a set of attributes partitions the rows."""

from collections.abc import Sequence

from rsql.backends.sql.queries.labelled import Labelled, key_names
from rsql.backends.sql.queries.syntax import (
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
    literal,
    named,
    pipeline,
    select,
    text,
)
from rsql.backends.sql.queries.values import fingerprint, symbol_code
from rsql.encoding.attribute import Attribute
from rsql.encoding.classes import Classes
from rsql.encoding.columns import Kind

_VERDICT = "CASE WHEN MIN(class_code) = MAX(class_code) THEN MIN(class_code) ELSE 0 END AS verdict"


def _class_code(rows: Labelled, classes: Classes) -> Node:
    code = symbol_code(column("label"), classes.symbols, rows.dialect)
    return named(cast(code, "SMALLINT"), "class_code")


def _hash(rows: Labelled, keys: Sequence[str]) -> Node:
    return fingerprint(columns(keys), rows.dialect)


def _hashed(rows: Labelled, classes: Classes, attributes: Sequence[Attribute]) -> Steps:
    """The steps `hashed` (rows with a `block` hash and a `class_code`) and `mixed` (hashes).

    Grouping by one hash is far cheaper than by many columns. Rows under an unmixed hash are surely
    in a pure block; the others are then grouped exactly.

    No later step may rename the columns under the hash. Spark would restate what it knows of
    `block` for every subset of the new names, and run out of memory.
    """
    steps = rows.coded(attributes)
    steps["hashed"] = fill(
        "SELECT *, $block AS block, $class_code FROM coded",
        block=_hash(rows, key_names(len(attributes))),
        class_code=_class_code(rows, classes),
    )
    steps["mixed"] = fill(
        "SELECT block, COUNT(*) AS size FROM hashed"
        " GROUP BY block HAVING MIN(class_code) < MAX(class_code)"
    )
    return steps


def sizes(
    rows: Labelled, classes: Classes, attributes: Sequence[Attribute], within: str | None
) -> Query:
    """How many `blocks` of `t` rows hold `m` rows of a class: of all, or `within` stored hashes."""
    keys = ["block", *key_names(len(attributes))]
    steps = _hashed(rows, classes, attributes)
    restriction = f"WHERE block IN (SELECT block FROM {within})" if within else ""
    steps["cells"] = fill(
        f"SELECT $keys, class_code, $rows AS m FROM hashed {restriction}"
        " GROUP BY $keys, class_code",
        keys=columns(keys),
        rows=rows.rows,
    )
    steps["sized"] = fill(
        "SELECT class_code, m, CAST(SUM(m) OVER (PARTITION BY $keys) AS BIGINT) AS t FROM cells",
        keys=columns(keys),
    )
    last = "SELECT class_code, m, t, COUNT(*) AS blocks FROM sized GROUP BY class_code, m, t"
    return pipeline(steps, fill(last))


def mixed_blocks(
    rows: Labelled, classes: Classes, attributes: Sequence[Attribute], limit: int | None = None
) -> Query:
    """The hashes of blocks that may hold two classes; with a limit, the smallest blocks."""
    last = "SELECT block, size FROM mixed"
    last += f" ORDER BY size, block LIMIT {limit}" if limit else ""
    return pipeline(_hashed(rows, classes, attributes), fill(last))


def conflicts(
    rows: Labelled,
    classes: Classes,
    attributes: Sequence[Attribute],
    chosen: Sequence[int],
    preserve: str,
    within: str,
    limit: int,
) -> Query:
    """Rows that the `chosen` attributes fail to tell apart, from blocks with the stored hashes.

    A row's `verdict` is its class code, or 0 when an identical row has another class. Two rows
    must stay apart when their verdicts differ or, to preserve "pairs", when either is 0.
    """
    carry = [attribute.column.alias for attribute in attributes]
    steps = rows.coded([attributes[index] for index in chosen], carry=carry)
    steps["colliding"] = fill(  # the hash has no name here: see `_hashed`
        f"SELECT $class_code, $values FROM coded WHERE $block IN (SELECT block FROM {within})",
        class_code=_class_code(rows, classes),
        values=rows.values(attributes),
        block=_hash(rows, key_names(len(chosen))),
    )
    steps["recoded"] = select([column("class_code"), *rows.keys(attributes)], "colliding")
    keys = key_names(len(attributes))
    block_keys = ["block", *(keys[index] for index in chosen)]
    steps["verdicts"] = fill(
        f"SELECT $keys, $block AS block, {_VERDICT} FROM recoded GROUP BY $keys",
        keys=columns(keys),
        block=_hash(rows, block_keys[1:]),
    )
    steps["compared"] = fill(
        "SELECT *, MIN(verdict) OVER (PARTITION BY $block) AS lowest,"
        " MAX(verdict) OVER (PARTITION BY $block) AS highest,"
        " COUNT(*) OVER (PARTITION BY $block) AS members,"
        " ROW_NUMBER() OVER (PARTITION BY $block, verdict ORDER BY $shuffled) AS place"
        " FROM verdicts",
        block=columns(block_keys),
        shuffled=_hash(rows, keys),
    )
    undecided = " OR (lowest = 0 AND members > 1)" if preserve == "pairs" else ""
    last = fill(
        f"SELECT $keys, verdict FROM compared WHERE place <= 2 AND (lowest < highest{undecided})"
        " ORDER BY $block, place LIMIT $limit",
        keys=columns(keys),
        block=columns(block_keys),
        limit=limit,
    )
    return pipeline(steps, last)


def positive_rows(
    rows: Labelled, classes: Classes, attributes: Sequence[Attribute], kept: dict[str, str]
) -> Query:
    """The rows whose block holds one class. `kept` maps the source's columns to output names."""
    steps = rows.coded(attributes, carry=list(kept))
    steps["classed"] = fill("SELECT *, $class_code FROM coded", class_code=_class_code(rows, classes))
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
        if attribute.edges is not None:
            labels = enumerate(attribute.labels)
            branches = [(integer(code), text(label)) for code, label in labels if label]
            shown.append(case(branches, literal(None, rows.dialect), column(key)))
        elif attribute.column.kind in (Kind.TEXT, Kind.INTEGER, Kind.FLOAT):
            shown.append(column(key))
        else:
            carry.append(attribute.column.alias)
            shown.append(call("MIN", column(attribute.column.alias)))
    shown.append(rows.rows)
    for symbol in classes.symbols:
        in_class = "CAST(SUM(CASE WHEN label = $symbol THEN weight ELSE 0 END) AS BIGINT)"
        shown.append(fill(in_class, symbol=literal(symbol, rows.dialect)))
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


def verdicts(rows: Labelled, classes: Classes, attributes: Sequence[Attribute], step: int) -> Query:
    """About one in `step` of the distinct rows, each with its verdict: see `conflicts`."""
    steps = _hashed(rows, classes, attributes)
    last = fill(
        f"SELECT $keys, {_VERDICT} FROM hashed WHERE block % $step = 0 GROUP BY $keys",
        keys=columns(key_names(len(attributes))),
        step=step,
    )
    return pipeline(steps, last)
