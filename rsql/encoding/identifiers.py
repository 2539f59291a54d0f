"""Which columns name the rows and do not describe them. Counts include unlabelled rows."""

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


def spans_the_rows(lowest: float | None, highest: float | None, rows: int) -> bool:
    """Whether integers with these extremes count the rows, given that they all differ."""
    return rows >= FEWEST_ROWS and (lowest, highest) in ((0, rows - 1), (1, rows))
