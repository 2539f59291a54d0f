"""Whatever holds the rows answers with sums by group. `protocol.py` lists the questions."""
