"""Which columns name the rows and do not describe them. Counts include unlabelled rows."""

from rsql.encoding.columns import Kind

FEWEST_ROWS = 30
DISTINCT_SHARE = 0.95
MOST_TEXT_VALUES = 100_000

UNIQUE_TEXT = "an identifier: nearly every value is different"
ENDLESS_TEXT = f"an identifier: it has more than {MOST_TEXT_VALUES:,} different values"
ROW_COUNTER = "an identifier: it counts the rows"


def text_reason(distinct: int, present: int) -> str | None:
    if distinct > MOST_TEXT_VALUES:
        return ENDLESS_TEXT
    if present >= FEWEST_ROWS and distinct > DISTINCT_SHARE * present:
        return UNIQUE_TEXT
    return None


def counts_the_rows(lowest: float, highest: float, present: int, rows: int) -> bool:
    """Whether so many whole numbers, all different, count the rows from 0 or 1. One in twenty may
    be lacking, as a missing cell or as a number that is skipped."""
    starts_in_time = 0 <= lowest <= 1 + rows - present
    return rows >= FEWEST_ROWS and starts_in_time and 20 * present >= 19 * max(highest, rows)


def may_count(kind: Kind, has_gaps: bool) -> bool:
    """pandas turns integers into floats to hold a gap."""
    return kind is Kind.INTEGER or (kind is Kind.FLOAT and has_gaps)
