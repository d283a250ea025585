"""The public Model and its file."""
