"""rsql inside other tools: DuckDB's SQL and Polars' frames."""
