"""The timed functions. Each takes a path and returns JSON; a module imports only what it times."""

TARGET = "class"
Edges = dict[str, list[float]]
