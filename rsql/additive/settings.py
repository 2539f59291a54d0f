"""Every number that shapes an additive fit, with its reason. Evidence is in nats."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from rsql.encoding.attribute import Floats


class GridSize(NamedTuple):
    """An interaction's bins on each side, and the most basis columns of its smooth surface."""

    bins: int
    rank: int


@dataclass(frozen=True, eq=False)
class Settings:
    # The user's options set these. A model with more interactions is hard to read, so it gets more
    # only if held-out rows show that they help.
    max_interactions: int = 30
    max_with_weak_interactions: int = 150
    max_terms: int | None = None
    max_bins: int | None = None

    # A first look at a large table takes the small sample that the other learners take. It then
    # fits only its constant on all the rows, and a fold's model not even that.
    is_first_look: bool = False

    # Finer bins than these gain nothing on real tables. Each output has its own solve, so with
    # many outputs they share a budget of bins, down to the fewest that still show a curve.
    most_bins: int = 64
    most_bins_for_classes: int = 64
    bins_of_all_outputs: int = 512
    fewest_bins: int = 8
    # Cache the bases of the first 100 attributes. Those of one take 100 kB.
    cached_bases: int = 100
    # A line follows the values between these quantiles, so that a stray one cannot tilt it.
    clipped_share: float = 0.005
    # A bin is split where its classes differ by this margin over the odds against that place. A
    # first look tries so many parts of each bin. Many classes are folded into a few, for speed.
    jump_margin: float = 1.0
    jump_parts: int = 16
    jump_classes: int = 8
    most_jumps: int = 8
    # A jump is shown by the rows before it is offered, so its prior is wider than the shape's.
    jump_size: float = 3.0
    # An effect along bins is one of these mixtures of parts. A tie goes to the first, and simplest.
    shapes: tuple[dict[str, float], ...] = (
        {"value": 1.0},
        {"rank": 1.0},
        {"value": 1.0, "rank": 1.0, "curve": 1.0},
        {"value": 1.0, "rank": 1.0, "walk": 0.4},
        {"walk": 1.0},
        {"rough_walk": 1.0},
    )
    # A side of an interaction has one shape, to save trying each. Its level lets the other side's
    # effect be the same all along this one.
    side_shape: dict[str, float] = field(
        default_factory=lambda: {"value": 0.3, "rank": 0.3, "walk": 1.0}
    )
    side_level: float = 0.55

    # The prior's variance is sought in quarter decades. The widest allows effects of about ±4
    # log-odds or standard deviations, which keeps scores modest where classes separate perfectly.
    variances: Floats = field(default_factory=lambda: 10 ** np.arange(-7, 1.3, 0.25))
    # Screening in half decades, over the effects that a pair can have, loses a fraction of a nat.
    screening_variances: Floats = field(default_factory=lambda: 10 ** np.arange(-5, 1.3, 0.5))

    # These are margins over the log prior odds against a term. The first term must show that there
    # is any signal at all. After it a weak term, being shrunk, costs little if it is false.
    min_first_log_bayes_factor: float = 3.0
    min_log_bayes_factor: float = 0.3
    interaction_margin: float = 2.0
    # A false term that is fixed within each subject has learnt from few of them, and costs more.
    subject_margin: float = 1.0
    # On few rows, each of several columns is hidden by the others. So if none passes alone, up to
    # so many of the leading ones may pass together.
    joint_entrants: int = 4
    joint_candidates: int = 12
    # Twins have the same evidence but for their edges, so each attribute is compared with only the
    # next few, if they are within this share of it. With so many bins, the edges may differ.
    twin_neighbours: int = 8
    twin_tolerance: float = 0.05
    fine_bins: int = 32
    # An interaction is harder to read, so it needs this much in all, and a finer grid more again.
    min_interaction_log_bayes_factor: float = 5.0
    finer_grid_margin: float = 2.0
    # `monotone="auto"` leaves an effect free if a direction would cost it this much.
    max_monotone_cost: float = 5.0

    # A rate is the share of a Newton step that is taken. Half steps at first let correlated
    # attributes share what they tell.
    first_rates: tuple[float, ...] = (0.5, 0.5, 0.9)
    # While terms are being chosen, steps stop a little short, so that the others can respond.
    choosing_rate: float = 0.9
    entry_rate: float = 0.7
    # A Newton step from far away can overshoot without bound, unless the loss is quadratic.
    longest_step: float = 2.0
    # Sweeps end when one gains less than any term is worth. Few are needed, as cells are large.
    settled_gain: float = 0.1
    most_sweeps: int = 6
    # A row alone in its cell has a leverage near 1, which would make its held-out error infinite.
    max_leverage: float = 0.9
    # Likewise, this share of the rows is always left to estimate the dispersion from.
    min_residual_share: float = 0.1
    # Pruning drops one in so many of the surplus terms at a time, to save refits.
    pruned_fraction: int = 8

    # Pairs are sought among so many leading attributes, since their number grows as its square.
    paired_attributes: int = 24
    # Triples extend the strongest pairs, each by one of the leading attributes.
    extended_pairs: int = 8
    extending_attributes: int = 12
    # A round adds so many interactions before the residuals are taken again, and tries so many.
    added_in_a_round: int = 10
    tried_in_a_round: int = 30
    # Of those that an earlier round has screened, a later one screens the best so many.
    screened_again_of_pairs: int = 80
    # When the selection adds an attribute, so many pairs may join with it.
    added_with_an_attribute: int = 3
    # Screening may miss this much of what the best grid will show.
    screening_slack: float = 1.0
    # A candidate that keeps less of its evidence, once others were added, only repeats those.
    least_kept_evidence: float = 1 / 3
    # By the number of attributes, the first grid screens and the evidence chooses among the rest.
    grids: Mapping[int, tuple[GridSize, ...]] = field(
        default_factory=lambda: {
            2: (GridSize(16, 24), GridSize(6, 36), GridSize(12, 100), GridSize(32, 200)),
            3: (GridSize(5, 36), GridSize(5, 100), GridSize(10, 200)),
        }
    )
    # Each symbol of a side has a solve of its own, so such a surface gets a lower rank.
    rank_divisor_with_symbols: int = 3
    # DuckDB looks a term of up to so many cells up in a list, with no join.
    most_interaction_cells: int = 8192

    # Weak interactions are sought without this share of the rows, which then say how many help.
    # The search is lenient: so much evidence admits one, and the evidence alone chooses its grid.
    # It adds so many in a round, and ends after so many rounds in a row have not helped.
    vouching_share: float = 0.2
    is_lenient: bool = False
    weak_log_bayes_factor: float = 0.3
    weak_in_a_round: int = 20
    weak_patience: int = 2
    # Together they must gain so many nats on the held-out rows.
    weak_gain: float = 1.5
    # A fit that leaves under this share of what guessing misses is spared the search.
    least_loss_left: float = 0.05

    # A reduct is sought on few rows, and for steps rather than seconds, so that fits repeat.
    reduct_rows: int = 5_000
    reduct_steps: int = 1_000
    reduct_min_gain: float = 0.01
    # With fewer rows in the average block, a set names rows more than it explains them.
    fewest_rows_in_a_block: int = 4

    # A knot must bring so many nats, and this share of its term's. A jump is harder to read, and a
    # line over the whole range easier. The search goes on down to this share of that bar.
    knot_cost: float = 0.2
    knot_share: float = 2e-4
    jump_price: float = 1.5
    line_price: float = 0.5
    knot_lookahead: float = 0.25
    most_knots: int = 32
    # The slope inside a bin counts as far as its square, in standard errors, is beyond this.
    inner_noise: float = 4.0
    # Over one standard deviation of its values, it rises at most this share of the next step.
    steepest_bin: float = 0.6
    # Each bin also weighs so many times what its rows would at the mean curvature.
    least_curvature: float = 2.0
    # By the link, a line runs to the last value that is within so many spans of the rest. Through
    # a log, the far ends of several lines would multiply without bound, so there a line stops
    # while so many rows are still beyond it.
    stray_reaches: Mapping[str, float] = field(
        default_factory=lambda: {"identity": 20.0, "softmax": 0.25, "log": 0.0}
    )
    rows_beyond_a_line: int = 20
    # Pieces are refused if they lose so many nats more than the quadratic loss foresaw. They are
    # fitted again while they cut the noise to under this share.
    unforeseen_loss: float = 3.0
    settled_noise: float = 0.9
    # Two links are about as good if their errors differ by less than this share.
    close_links: float = 0.05
    most_purifying_rounds: int = 200
    # Contributions have so many digits, against the target's spread. More would only lengthen a
    # query.
    digits: int = 6
    # A line's rows are also counted in about so many steps, for scorecards, pages and drift.
    counted_steps: int = 20
    # What terms tell of each other is measured on so many rows, among so many coefficients.
    overlap_rows: int = 8_000
    overlap_coefficients: int = 600
    widest_overlapping_term: int = 100

    # Under `max_bins` a cell holds this share of the rows, as credit modellers expect.
    least_cell_percent: int = 2
    # A smaller cell must bring this much.
    small_cell_evidence: float = 10.0
    # One more cell, and one more digit in an edge, must bring these shares of a term's gain.
    cell_cost: float = 5e-4
    digit_cost: float = 1e-3
    # The search for groups is quadratic, so among more symbols groups end only at so many places.
    most_group_ends: int = 200

    # A cell with fewer rows in the sample is thin: its log-odds are no surer than about ±0.2.
    thin_rows: int = 100
    # A word that the sample leaves out is judged on the table if it fell short by no more than
    # this.
    word_slack: float = 2.0
    # An interaction always has thin corners. It needs the whole table only if they hold this share
    # of the sample, and the table is so many times as large.
    thin_share: float = 0.05
    table_to_sample: int = 2
    # Each step on the whole table is a scan. They end when a term gains this little for each row,
    # or when the constant moves this little.
    most_passes: int = 5
    least_gain_of_a_pass: float = 1e-4
    least_move_of_the_constant: float = 0.01

    # The average prediction, which an unknown value keeps, is taken over about so many scores.
    centring_scores: int = 40_000
    most_centring_steps: int = 20
    # A target has extreme values if this share of the rows holds half of its variance. In a table
    # of few rows, any one may.
    outlying_share: float = 0.002
    fewest_rows_for_outliers: int = 30

    # The past is summed in so many stretches, from which later rows get the level or the trend of
    # these last shares of the rows.
    forecast_stretches: int = 200
    level_windows: tuple[float, ...] = (1.0, 0.5, 0.25, 0.1, 0.05, 0.02, 0.01)
    trend_windows: tuple[float, ...] = (1.0, 0.5, 0.25)
    # Each rule is tried from these shares of the rows, on the share that follows.
    origins: tuple[float, ...] = (0.35, 0.45, 0.55, 0.65, 0.75, 0.83, 0.9, 0.95)
    tested_share: float = 0.25
    # A trend must halve the best level's usual miss. From no more than so many origins may it miss
    # by so much more. Misses are in twice their nats.
    trend_miss: float = 0.5
    lost_origins: int = 1
    clear_miss: float = 8.0
    # A break makes this share of the variance between stretches, where a steady rise would give
    # 0.75. It is beyond luck, in twice its nats, and has lasted for this share of the rows.
    break_share: float = 0.85
    least_break: float = 30.0
    lasting_share: float = 0.05
    # Those trials reach half as far as their training, and so does the horizon.
    horizon_share: float = 0.5
    # A value this far beyond the others, as a share of their span, is a slip.
    stray_reach: float = 0.25

    # Another process takes half a second to load. It pays for a fit of so many axes by outputs by
    # rows, where a step's fixed costs count as so many rows.
    work_of_a_process: int = 70_000
    rows_of_overhead: int = 5_000

    # The selection is tested on as many of its folds as hold so many rows outside the commonest
    # class or, over time, on the last few. Over time it chooses by this last share of its rows.
    selection_folds: int = 5
    compared_rows: int = 600
    compared_stretches: int = 2
    judging_share: float = 1 / 3
    # The few may lose the tolerance times what all the attributes explain. Of the loss that the few
    # leave, all may remove no more than so many tolerances. This share of the first is always
    # allowed.
    remaining_tolerance: float = 4.0
    least_tolerance: float = 0.1
    # If they fall clearly short, the choice is made again with this share of the tolerance.
    stricter_tolerance: float = 0.2
    # Fitting every attribute at every step would take too long. It fits the best few by their
    # screening scores, and the best few by their evidence in the model of all the attributes.
    screened_offers: int = 1
    proven_offers: int = 1
    # Screening takes so many attributes at a time, each in so many bins.
    screened_again: int = 8
    screening_bins: int = 16
    # One step that gains nothing may be chance, so it gives up only after so many in a row.
    patience: int = 2
    # A choice falls clearly short if it does so by these standard errors: one side, at 5%.
    clearly_short: float = 1.65

    def is_worth_a_process(self, axes: int, outputs: int, rows: int) -> bool:
        return axes * outputs * (rows + self.rows_of_overhead) >= self.work_of_a_process


DEFAULT = Settings()
# A first look takes many fits, and a search for weak interactions would double each. Classes
# show a curve less finely than a number does, so half the bins cost it nothing.
FIRST_LOOK = Settings(
    max_with_weak_interactions=0,
    most_bins_for_classes=32,
    screened_again_of_pairs=30,
    centring_scores=10_000,
    is_first_look=True,
)
