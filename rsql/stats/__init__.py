"""Immutable sums that add up. Every score and model is computed from these."""
