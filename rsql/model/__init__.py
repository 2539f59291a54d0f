"""A fitted model: applying it, explaining it, storing it, and watching its drift."""
