"""Every bound on size. `docs/inputs.md` states the ones that a user can meet."""

# Past these, the input is refused.
MAX_COLUMNS = 100_000
MAX_CLASSES = 1_000
MAX_NUMERIC_CLASSES = 50
MAX_VALUES = 2_000_000
MAX_CELLS = 10_000_000
MAX_BINS = 1_000
MAX_SPECIAL_VALUES = 50
MAX_GRADES = 100
MAX_FOLDS = 1_000
MAX_PERIODS = 1_000
MAX_REASONS = 20
MAX_SUMMARIES = 2_000
MAX_POINTS = 100_000
MAX_ROWS = 2**53 - 1  # Counts pass through doubles, which are exact up to here.
MAX_MODEL_CELLS = 20_000_000
MAX_NEIGHBOR_ROWS = 100_000
MAX_NEIGHBOR_CELLS = 20_000_000
MAX_NEIGHBOR_COMPARISONS = 10**11

# Past these, a column's readings stop, with a note.
MAX_DEPTH, MAX_FIELDS = 3, 200
MAX_TEXTS, MAX_WORDS, MAX_CHARACTERS = 10, 200, 10_000
MAX_PAIRED_TIMES = 6

# Pairs are formed among this many leading attributes.
PAIRED_ATTRIBUTES = 64

# A table within these bounds is held in memory; of a larger one, this much is a first look.
HELD_ROWS = 20_000
HELD_CELLS = 20_000_000
# This bounds the text of samples too.
HELD_TEXT_BYTES = 40_000_000

# Up to this many rows, folds follow from the rows' order alone, wherever the rows are.
SHUFFLED_ROWS = 20_000

# With more columns a scan is dear, since the engine plans over all of them.
NARROW = 200

# The most that a random sample, or one round of witnesses, brings into Python.
SAMPLE_ROWS = 100_000
SAMPLE_CELLS = 5_000_000
VALIDATION_ROWS = 30_000
FETCHED_ROWS = 100_000
MERGED_ROWS = 200_000
FEWEST_SAMPLED_ROWS = 200
WITNESS_ROWS = 20_000
ADDITIVE_ROWS = 250_000
ADDITIVE_CELLS = 6_000_000


def held_rows(width: int) -> int:
    """The most rows of so many columns that are held in memory."""
    return min(HELD_ROWS, HELD_CELLS // width)


def additive_rows(width: int, outputs: int) -> int:
    """The size of the additive model's sample. A row takes a cell for each of its values, and a
    few for each output."""
    size = ADDITIVE_CELLS // (width + 4 * outputs)
    return min(max(size, held_rows(width + outputs)), ADDITIVE_ROWS)
