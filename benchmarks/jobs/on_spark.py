"""rsql and Spark ML in a local Spark session that has the default memory."""

from __future__ import annotations

import math
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from itertools import count
from typing import Any

from pyspark.sql import SparkSession, functions

import rsql
from benchmarks.jobs import TARGET

_groups = count()


@cache
def session() -> SparkSession:
    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
    quiet = {"spark.ui.enabled": "false", "spark.ui.showConsoleProgress": "false"}
    spark: SparkSession = SparkSession.builder.master("local[2]").config(map=quiet).getOrCreate()
    spark.sparkContext.setLogLevel("ERROR")
    return spark


def significance(path: str) -> dict[str, float]:
    scores = rsql.table(session().read.parquet(path), TARGET).significance().scores
    return dict(scores.select("attribute", "significance").rows())


def search(path: str, method: str) -> list[str]:
    found = getattr(rsql.table(session().read.parquet(path), TARGET), method)()
    return found if method == "core" else found.attributes


def additive(path: str, test: str) -> dict[str, float]:
    with _counting_jobs() as answer:
        model = rsql.table(session().read.parquet(path), TARGET).fit_additive()
    return answer | {"explained": model.evaluate(session().read.parquet(test)).explained}


def spark_ml(path: str, test: str, learner: str) -> dict[str, float]:
    """`learner` is a classifier of Spark ML, with its defaults. There are two classes."""
    from pyspark.ml import Pipeline, classification, feature
    from pyspark.ml.functions import vector_to_array

    train = session().read.parquet(path)
    texts = [name for name, kind in train.dtypes if kind == "string" and name != TARGET]
    codes = [f"{name}_code" for name in texts]
    inputs = [name for name in train.columns if name not in (*texts, TARGET)]
    stages: list[Any] = [
        feature.StringIndexer(inputCols=[*texts, TARGET], outputCols=[*codes, "label"])
    ]
    if learner == "LogisticRegression":
        flags = [f"{name}_flags" for name in texts]
        stages.append(feature.OneHotEncoder(inputCols=codes, outputCols=flags))
        codes = flags
    stages.append(feature.VectorAssembler(inputCols=[*inputs, *codes], outputCol="features"))
    with _counting_jobs() as answer:
        model = Pipeline(stages=[*stages, getattr(classification, learner)()]).fit(train)
    label = functions.col("label")
    own = vector_to_array(functions.col("probability"))[label.cast("int")]
    scored = model.transform(session().read.parquet(test))
    loss, share = scored.agg(functions.mean(-functions.log(own)), functions.mean(label)).first()
    baseline = -share * math.log(share) - (1 - share) * math.log(1 - share)
    return answer | {"explained": 1 - loss / baseline}


@contextmanager
def _counting_jobs() -> Iterator[dict[str, float]]:
    context, group, answer = session().sparkContext, f"group {next(_groups)}", dict[str, float]()
    context.setJobGroup(group, group)
    yield answer
    context._jsc.sc().listenerBus().waitUntilEmpty()
    answer["jobs"] = len(context.statusTracker().getJobIdsForGroup(group))
