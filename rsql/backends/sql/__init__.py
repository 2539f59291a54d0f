"""The backend for rows that stay in DuckDB or Spark."""
