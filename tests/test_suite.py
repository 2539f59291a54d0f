"""The test suite's own promises."""

import subprocess
import sys

from tests import tiers
from tests.tables import ROOT


def test_a_dependency_that_warns_is_listed_and_fails_no_test(tmp_path):
    (tmp_path / "test_it.py").write_text(
        "import warnings\n"
        "def test_it():\n"
        "    for kind in (DeprecationWarning, FutureWarning, UserWarning):\n"
        "        warnings.warn('this will change', kind)\n"
    )
    command = [sys.executable, "-m", "pytest", "-n0", "-c", ROOT / "pyproject.toml", tmp_path]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout
    assert done.stdout.count("Warning: this will change") == 3


def test_the_slices_together_hold_each_case_once():
    slices = [tiers.sliced(list(range(50)), f"{0xABC0 + n:x}") for n in range(tiers.SLICES)]
    assert sorted(case for each in slices for case in each) == list(range(50))
