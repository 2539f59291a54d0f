"""Helpers that know nothing of tables: option checks, display, ties, atomic writes, progress."""
