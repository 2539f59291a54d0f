"""What a model adds to a score, in the units that a reader thinks in."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from rsql._util.display import amount, brief
from rsql.encoding.attribute import Floats
from rsql.report.charts import Scale, round_step, round_ticks
from rsql.scoring.families import WIDEST_LOG
from rsql.scoring.form import AdditiveForm

_MULTIPLIERS = (1.001, 1.002, 1.005, 1.01, 1.02, 1.05, 1.1, 1.2, 1.5, 2, 3, 5, 10, 100, 1e4, 1e8)


@dataclass(frozen=True, eq=False)
class Units:
    """An *effect* is a change of the score. Of classes it is written as what multiplies the odds.
    Of a number it is an amount: through a log link, what it adds to the starting prediction."""

    form: AdditiveForm

    @property
    def multiplies(self) -> bool:
        return bool(self.form.link and self.form.link.multiplies)

    @property
    def told(self) -> int | None:
        """The class of two that effects speak of."""
        return self.form.classes.told if len(self.form.constants) == 2 else None

    @cached_property
    def start(self) -> float:
        """The number, or that class's odds or lead, before any term counts."""
        (score,) = self.effects(self.form.constants[None])[0]
        return _exp(score) if self.multiplies else float(score)

    def effects(self, adds: Floats) -> Floats:
        if (told := self.told) is not None:
            return adds[:, [told]] - adds[:, [1 - told]]
        # Only the differences between classes count, so each is set against their mean.
        is_relative = self.form.link and not self.form.is_number
        return adds - (adds @ self.form.classes.shares)[:, None] if is_relative else adds

    def errors(self, errors: Floats) -> Floats:
        return errors if self.told is None else np.linalg.norm(errors, axis=1, keepdims=True)

    def text(self, effect: float) -> str:
        if self.multiplies and not self.form.is_number:
            return self.factor(effect)
        return _signed(amount(float(f"{abs(self._amount(effect)):.3g}")), effect)

    def factor(self, effect: float) -> str:
        """It has enough digits to tell it from 1."""
        if 0.95 < (factor := _exp(effect)) < 1.05:
            return f"×{round(factor, 3):g}"
        return "×" + amount(float(f"{factor:.3g}" if factor > 1 else f"{factor:.2g}"))

    def brief(self, effect: float, largest: float) -> str:
        """It has as few digits as show the largest effect beside it."""
        if self.multiplies and not self.form.is_number:
            return "×" + brief(_exp(effect))
        size = round(self._amount(effect), 1 - math.floor(math.log10(self._amount(largest))))
        return _signed(brief(abs(size)), size)

    def _amount(self, effect: float) -> float:
        return self.start * math.expm1(min(effect, WIDEST_LOG)) if self.multiplies else effect

    def scale(self, effects: Any, least_span: float) -> Scale:
        """It holds the effects and 0, between round ticks."""
        low, high = min(np.min(effects), 0), max(np.max(effects), 0)
        spare = max(least_span - (high - low), 0) / 2
        low, high = low - spare, high + spare
        if self.multiplies and self.form.is_number:
            amounts = round_ticks(self._amount(low), self._amount(high), str)
            places = (math.log1p(x / self.start) for x in amounts if x > -self.start)
            return Scale(low, high, {each: self.text(each) for each in places})
        step = round_step(least := (high - low) / 4)
        if self.multiplies:
            step = next((math.log(m) for m in _MULTIPLIERS if math.log(m) >= least), least)
        ticks = [k * step for k in range(math.floor(low / step), math.ceil(high / step) + 1)]
        return Scale(ticks[0], ticks[-1], {each: self.text(each) for each in ticks})


def _exp(score: float) -> float:
    return math.exp(min(max(score, -WIDEST_LOG), WIDEST_LOG))


def _signed(size: str, sign: float) -> str:
    return size if size == "0" else ("+" if sign > 0 else "−") + size
