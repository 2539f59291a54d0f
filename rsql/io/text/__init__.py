"""Files whose cells are text, or have no fixed type. Each is parsed once, into typed columns."""
