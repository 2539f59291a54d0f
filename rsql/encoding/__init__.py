"""From columns to symbols: kinds, identifiers and bin edges. Nothing here reads data."""
