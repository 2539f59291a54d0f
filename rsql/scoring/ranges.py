"""Where a number is likely to fall, from how far rows with a like prediction fell from theirs."""

from dataclasses import dataclass

from rsql.encoding.attribute import Edges, Floats
from rsql.scoring.routes import Formula, Formulas

LEVELS = (0.5, 0.8, 0.9, 0.95)


@dataclass(frozen=True, eq=False)
class Ranges:
    """Predictions are cut into groups at `edges`. `ends` is levels by two ends by groups: what to
    add to a prediction or, if they `multiply`, what to multiply it by."""

    edges: Edges
    ends: Floats
    multiply: bool

    def around(self, predicted: Formulas, level: float) -> Formulas:
        """The low end and the high one."""
        (x,), ends = predicted.each, self.ends[LEVELS.index(level)].tolist()
        own = Formulas([Formula("step", x, self.edges, each) for each in ends])
        return predicted * own if self.multiply else predicted + own
