"""A session over a source, and the sums that it answers with. `protocols.py` lists them."""
