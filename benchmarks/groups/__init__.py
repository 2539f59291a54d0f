"""One module for each named group, with a function `run(suite)`."""
