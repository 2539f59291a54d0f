"""What one would write by hand in DuckDB."""

from __future__ import annotations

import duckdb

from benchmarks.jobs import TARGET, Edges, formulas


def per_column(path: str, edges: Edges) -> dict[str, float]:
    with duckdb.connect() as connection:
        source, scores = connection.read_parquet(path), {}
        for name in source.columns:
            if name != TARGET:
                value = _bin(name, edges[name]) if name in edges else name
                cells = source.aggregate(f"{value}, {TARGET}, count(*)").fetchall()
                scores[name] = formulas.significance(cells)
        return scores


def scan(path: str, columns: list[str] | None = None) -> list[int]:
    with duckdb.connect() as connection:
        read = connection.read_csv if path.endswith(".csv") else connection.read_parquet
        source = read(path).select(*columns or ["*"])
        return list(source.aggregate("bit_xor(hash(COLUMNS(*)))").fetchall()[0])


def words(path: str) -> dict[str, int]:
    query = """
        SELECT word, count(*) FROM (SELECT unnest(string_split(note, ' ')) AS word FROM rows)
        GROUP BY word
    """
    with duckdb.connect() as connection:
        return dict(connection.read_parquet(path).query("rows", query).fetchall())


def _bin(name: str, edges: list[float], first: int = 0) -> str:
    """A balanced CASE, which is faster than a linear one."""
    if not edges:
        return str(first)
    middle = len(edges) // 2
    below = _bin(name, edges[:middle], first)
    above = _bin(name, edges[middle + 1 :], first + middle + 1)
    return f"CASE WHEN {name} < '{edges[middle]!r}'::DOUBLE THEN {below} ELSE {above} END"
