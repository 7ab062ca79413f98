"""Runs each SQL statement of standard input, and prints its rows or its error, pickled."""

import json
import pickle
import sys

from compare.peer_merge import DELTA_SQL, ICEBERG_SQL, spark_session


def main(scratch: str) -> None:
    with spark_session(scratch, DELTA_SQL, ICEBERG_SQL) as session:
        # Compiling a query costs more than it saves on a few rows.
        session.conf.set("spark.sql.codegen.wholeStage", "false")
        session.conf.set("spark.databricks.delta.retentionDurationCheck.enabled", "false")
        # The default lists with 10,000 tasks.
        session.conf.set("spark.sql.sources.parallelPartitionDiscovery.parallelism", "2")
        for line in sys.stdin:
            reply: object
            try:
                reply = [row.asDict(True) for row in session.sql(json.loads(line)).collect()]
            except Exception as error:
                reply = "\n".join(it for it in str(error).splitlines() if "\tat " not in it)[:3000]
            print(f"reply={pickle.dumps(reply).hex()}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
