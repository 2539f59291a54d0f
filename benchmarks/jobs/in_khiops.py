"""Khiops, which runs in an environment of its own."""

from __future__ import annotations

import tempfile
from pathlib import Path

from khiops import core as khiops

from benchmarks.jobs import TARGET


def levels(path: str, numeric: list[str]) -> dict[str, float]:
    """How informative each column of a TSV file is, by data preparation alone."""
    with open(path) as file:
        names = file.readline().replace('"', "").split()
    fields = [f"{'Numerical' if name in numeric else 'Categorical'} {name};" for name in names]
    with tempfile.TemporaryDirectory() as folder:
        dictionary, report = Path(folder) / "rows.kdic", Path(folder) / "report.khj"
        dictionary.write_text("\n".join(["Dictionary Rows", "{", *fields, "};", ""]))
        khiops.train_predictor(
            str(dictionary),
            "Rows",
            path,
            TARGET,
            str(report),
            do_data_preparation_only=True,
            max_trees=0,
            sample_percentage=100,
        )
        preparation = khiops.read_analysis_results_file(str(report)).preparation_report
    return {each.name: each.level for each in preparation.variables_statistics}
