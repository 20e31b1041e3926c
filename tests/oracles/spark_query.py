"""spark_query.py FOLDER QUERY...: prints each query's rows as a line of JSON, from a Spark in this process."""

import json
import os
import sys

from pyspark.sql import SparkSession

os.chdir(sys.argv[1])
os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
spark = SparkSession.builder.master("local[2]").config("spark.ui.enabled", "false").getOrCreate()
for query in sys.argv[2:]:
    print(json.dumps(spark.sql(query).collect()))
