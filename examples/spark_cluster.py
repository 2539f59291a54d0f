"""Rank, reduce, fit and predict on a local Spark cluster with two executors.

Needs Java 17 and the extra `spark`. Run: python examples/spark_cluster.py
"""

import os
import sys
from pathlib import Path

import pyspark
from pyspark.sql import SparkSession

import rsql


def local_cluster() -> SparkSession:
    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
    os.environ.setdefault("SPARK_HOME", str(Path(pyspark.__file__).parent))
    settings = {
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.memory": "3g",
        "spark.sql.shuffle.partitions": "2",
    }
    builder = SparkSession.builder.master("local-cluster[2,1,1024]")
    return builder.config(map=settings).getOrCreate()


if __name__ == "__main__":
    with local_cluster() as spark:
        path = str(Path(__file__).with_name("churn.csv"))
        customers = spark.read.csv(path, header=True, inferSchema=True)
        table = rsql.table(customers, "churned")
        print(table.significance(rank_by="adjusted"))
        print(table.reduct())
        predicted = table.fit().predict(customers)  # a lazy Spark DataFrame
        predicted.groupBy("churned", "prediction").count().show()
