"""Related tables: the user's options, and the summaries that are offered."""
