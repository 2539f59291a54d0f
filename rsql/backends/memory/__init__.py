"""The backend for rows in memory, in NumPy."""
