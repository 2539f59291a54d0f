"""The additive form that every model has, and its value in NumPy and Polars."""
