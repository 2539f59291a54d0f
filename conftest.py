"""Collecting doctests imports every module, so leave out those whose library is not installed."""

from importlib.util import find_spec

pytest_plugins = ["tests.tiers"]
collect_ignore_glob = [] if find_spec("pyspark") else ["rsql/spark.py", "rsql/*/spark.py"]
