"""A local Spark, and the ways to fit on it."""

import os
import sys
from contextlib import contextmanager

import pandas as pd
from scipy.stats import linregress

import fitby


@contextmanager
def local_spark(threads, folder):
    from pyspark.sql import SparkSession

    os.environ["PYSPARK_PYTHON"] = sys.executable
    settings = {
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.memory": "2g",
        # Otherwise whichever way runs first pays for the page faults of the heap's growth.
        "spark.driver.extraJavaOptions": "-Xms2g -XX:+AlwaysPreTouch",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.shuffle.partitions": str(2 * threads),
        "spark.sql.warehouse.dir": str(folder),
    }
    with SparkSession.builder.master(f"local[{threads}]").config(map=settings).getOrCreate() as own:
        yield own


def with_fitby(rows):
    return fitby.spark.fit(rows, y="y", x="x", by="k")


def with_scipy(rows):
    def one(group):
        line = linregress(group["x"], group["y"])
        return pd.DataFrame([[group["k"].iat[0], line.slope, line.intercept, line.stderr]])

    return rows.groupBy("k").applyInPandas(one, "k long, slope double, intercept double, se double")


def with_regr_slope(rows):
    from pyspark.sql import functions

    return rows.groupBy("k").agg(functions.regr_slope("y", "x").alias("slope"))


def only_handing_over(rows):
    """The floor: Spark turns its rows into Arrow, and Python drops them."""
    return rows.mapInArrow(lambda batches: filter(lambda _: False, batches), rows.schema)
