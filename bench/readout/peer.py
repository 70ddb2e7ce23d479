"""The readout in DuckDB, on its own tables with integer ids."""

import argparse
import itertools
import json
import statistics
import time
from pathlib import Path

import duckdb
import numpy as np

ROW = np.dtype([("time", "<i8"), ("id", "<u4"), ("cents", "<u4"), ("name", "u1")])
PURCHASE, VIEW, NAMES = 2, 3, 7

# Events are clustered by name in both. The first keeps each shard's order of time, as a
# log does. The second takes a sort, of that many ids at a time, which is not timed.
ORDERS = {"time": ("", 1 << 30), "unit": ("ORDER BY id, time", 5_000_000)}

UNITS = """
    units AS MATERIALIZED (
        SELECT id, min(variant) AS variant, min(time) AS first
        FROM exposures GROUP BY id HAVING min(variant) = max(variant)
    ),
    sizes AS (SELECT variant, count(*) AS n FROM units GROUP BY variant)
"""

# Units without events add nothing to a sum or a sum of squares, so neither query
# needs an outer join.
MOMENTS = """
    SELECT n, bought / n, (bought - bought * bought / n) / (n - 1),
        revenue / n, (revenue2 - revenue * revenue / n) / (n - 1),
        views / n, (views2 - views * views / n) / (n - 1)
"""
IN_WINDOW = "time - first < 72 * 3600 * 1000000::BIGINT"
PURCHASES = "sum(bought::INT) AS bought, sum(revenue) AS revenue, sum(revenue * revenue) AS revenue2"
VIEWS = "sum(views) AS views, sum(views * views) AS views2"

QUERIES = {
    "one join": f"""
        WITH {UNITS},
        per_unit AS (
            SELECT any_value(variant) AS variant, sum(revenue) AS revenue,
                bool_or(name = {PURCHASE} AND {IN_WINDOW}) AS bought,
                count_if(name = {VIEW})::BIGINT AS views
            FROM {{events}} JOIN units USING (id)
            WHERE name BETWEEN {PURCHASE} AND {VIEW} AND time - first >= 0 GROUP BY id
        ),
        sums AS (SELECT variant, {PURCHASES}, {VIEWS} FROM per_unit GROUP BY variant)
        {MOMENTS} FROM sizes JOIN sums USING (variant) ORDER BY variant
    """,
    "a join per event": f"""
        WITH {UNITS},
        buyers AS (
            SELECT any_value(variant) AS variant, sum(revenue) AS revenue,
                bool_or({IN_WINDOW}) AS bought
            FROM {{events}} JOIN units USING (id)
            WHERE name = {PURCHASE} AND time - first >= 0 GROUP BY id
        ),
        viewers AS (
            SELECT any_value(variant) AS variant, count(*) AS views
            FROM {{events}} JOIN units USING (id)
            WHERE name = {VIEW} AND time - first >= 0 GROUP BY id
        ),
        b AS (SELECT variant, {PURCHASES} FROM buyers GROUP BY variant),
        v AS (SELECT variant, {VIEWS} FROM viewers GROUP BY variant)
        {MOMENTS} FROM sizes JOIN b USING (variant) JOIN v USING (variant) ORDER BY variant
    """,
}

# At 26 bits, DuckDB groups ids in a plain array and not in a hash table.
GROUPINGS = {"hashed": 12, "array": 26}


def load(db: duckdb.DuckDBPyConnection, folder: Path) -> None:
    """Make the tables that are missing."""
    tables = {name for (name,) in db.execute("SHOW TABLES").fetchall()}
    if "exposures" not in tables:
        db.execute("BEGIN")
        db.execute("CREATE TABLE raw (time BIGINT, id INT, cents INT, name TINYINT)")
        for path in sorted(folder.glob("rows-*.bin")):
            rows = np.fromfile(path, dtype=ROW)
            db.register("shard", {name: rows[name].copy() for name in ROW.names or ()})
            db.execute("INSERT INTO raw FROM shard")
        db.execute(f"""
            CREATE TABLE exposures AS
            SELECT id, name AS variant, time FROM raw WHERE name < {PURCHASE} ORDER BY time
        """)
        db.execute("COMMIT")
    units = len(db.table("exposures"))
    for order, (clause, stride) in ORDERS.items():
        table = f"events_by_{order}"
        db.execute(f"""
            CREATE TABLE IF NOT EXISTS {table}
            (id INT, name TINYINT, time BIGINT, revenue DOUBLE)
        """)
        present = db.execute(
            f"SELECT DISTINCT name, id // {stride} FROM {table}"
        ).fetchall()
        for name, part in itertools.product(
            range(PURCHASE, NAMES), range(-(-units // stride))
        ):
            if (name, part) not in present:
                db.execute(f"""
                    INSERT INTO {table} SELECT id, name, time, cents / 100
                    FROM raw WHERE name = {name} AND id // {stride} = {part} {clause}
                """)
    db.execute("CHECKPOINT")


def run(
    db: duckdb.DuckDBPyConnection, order: str, plan: tuple[str, str]
) -> tuple[float, object]:
    """Return the milliseconds and the rows of one query and grouping."""
    query, grouping = plan
    db.execute(f"SET perfect_ht_threshold = {GROUPINGS[grouping]}")
    start = time.perf_counter()
    rows = db.execute(QUERIES[query].format(events=f"events_by_{order}")).fetchall()
    return 1000 * (time.perf_counter() - start), rows


def measure(db: duckdb.DuckDBPyConnection, order: str) -> dict[str, object]:
    """Try every plan, and give the median time of the fastest."""
    plans = [(query, grouping) for query in QUERIES for grouping in GROUPINGS]
    run(db, order, plans[-1])  # This reads the tables into memory.
    best = min(plans, key=lambda plan: run(db, order, plan)[0])
    trials = [run(db, order, best) for _ in range(3)]
    return {
        "name": f"DuckDB {duckdb.__version__}, with events by {order}",
        "plan": ", ".join(best),
        "ms": statistics.median(ms for ms, _ in trials),
        "rows": trials[-1][1],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["load", "time"])
    parser.add_argument("folder", type=Path)
    args = parser.parse_args()
    config: dict[str, str | bool | int | float | list[str]] = {
        "autoinstall_known_extensions": False
    }
    db = duckdb.connect(args.folder / "peer.duckdb", config=config)
    db.execute("SET enable_progress_bar = false")
    if args.action == "load":
        load(db, args.folder)
    else:
        print(json.dumps([measure(db, order) for order in ORDERS]))


if __name__ == "__main__":
    main()
