"""The front: `rsql.table`, `DecisionTable` and `analyze`. It holds no mathematics."""
