"""duckdb_query.py FOLDER QUERY...: prints each query's rows as a line of JSON."""

import json
import os
import sys

import duckdb

os.chdir(sys.argv[1])
for query in sys.argv[2:]:
    result = duckdb.sql(query)
    print(json.dumps(result.fetchall() if result else []))
