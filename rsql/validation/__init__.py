"""Splitters, metrics and cross-validation. They know no particular learner."""
