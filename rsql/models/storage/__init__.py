"""The model file and the model table."""
