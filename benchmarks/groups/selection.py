"""What `select_attributes` keeps on real tables, beside other choices of as many columns."""

from __future__ import annotations

import time
from statistics import fmean

import numpy as np
import polars as pl

import rsql
from benchmarks import rankers, real
from benchmarks.suite import Suite

PEERS = ("mutual_information", "mrmr", "lightgbm_gain")


def run(suite: Suite) -> None:
    with suite.skipping("real tables"):
        _real_tables(suite)
    _noise(suite)


def _real_tables(suite: Suite) -> None:
    tables, row = [], suite.report.row
    for name in ["concrete"] if suite.quick else real.real_names():
        tables.append(figures := _figures(suite, real.split(name)))
        text = "  ".join(f"{key} {value:.3g}" for key, value in figures.items())
        row(f"{name:<14}", text, table=name, **figures)
    share = fmean(each["chosen"] / each["columns"] for each in tables)
    kept = fmean(each["ours"] / each["all"] for each in tables)
    gap = fmean(abs(each["stated"] - each["ours"]) for each in tables)
    for label, text, met in (
        ("columns chosen", f"{share:.1%}; target <= 45%", share <= 0.45),
        ("kept of what all explain", f"{kept:.1%}; target >= 90%", kept >= 0.9),
        ("stated against held out", f"{gap:.4f}; target <= 0.035", gap <= 0.035),
    ):
        row(label, text, met=None if suite.quick else met)
    for peer in (each for each in PEERS if each in tables[0]):
        row(f"kept by {peer}", f"{fmean(each[peer] / each['all'] for each in tables):.1%}")


def _figures(suite: Suite, split: real.Split) -> dict[str, float]:
    """What the additive model explains of the test rows, from each choice of columns."""
    table, start = rsql.table(split.train, "target", order_by=None), time.perf_counter()
    few = table.select_attributes()
    seconds, count = time.perf_counter() - start, len(few.attributes)

    def explained(names: list[str] | None) -> float:
        return table.fit_additive(attributes=names).evaluate(split.test).explained

    figures = {"columns": len(table.attributes), "chosen": count, "s": seconds}
    figures |= {"all": explained(None), "stated": few.explained, "ours": explained(few.attributes)}
    for peer in PEERS[:2] if suite.quick else PEERS:
        with suite.skipping(peer):
            ranked = [name for name in getattr(rankers, peer)(split) if name in table.attributes]
            figures[peer] = explained(ranked[:count])
    return figures


def _noise(suite: Suite) -> None:
    width, found = 30 if suite.quick else 300, []
    for seed in range(1 if suite.quick else 10):
        random = np.random.default_rng(seed)
        y = random.normal(size=400) if seed % 2 else random.integers(0, 2, 400)
        frame = pl.DataFrame(random.normal(size=(400, width))).with_columns(y=y)
        found.append(rsql.table(frame, "y").select_attributes())
    count, claim = max(len(few.attributes) for few in found), max(few.explained for few in found)
    text = f"at most {count} chosen and {claim:.3f} claimed; target <= 1 and < 0.02"
    label = f"{len(found)} tables of 400 rows and {width} noise columns"
    suite.report.row(label, text, met=count <= 1 and claim < 0.02)
