"""Which readings a table's columns get: by their types, by their values, and by the target."""
