"""Classifiers: fitting them from counts, judging them, and taking them elsewhere."""
