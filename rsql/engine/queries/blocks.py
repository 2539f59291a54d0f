"""Queries on the blocks into which a set of attributes partitions the rows."""

from collections.abc import Sequence

from rsql.encoding.attribute import Attribute, AttributeSet
from rsql.encoding.columns import Kind
from rsql.encoding.target import Classes
from rsql.engine.queries.labelled import Labelled, key_names
from rsql.engine.queries.syntax import (
    Node,
    Query,
    call,
    case,
    cast,
    column,
    columns,
    fill,
    integer,
    named,
    pipeline,
    select,
    text,
)
from rsql.engine.queries.values import fingerprint, symbol_code
from rsql.engine.queries.words import Words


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
        if attribute.edges is not None:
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
