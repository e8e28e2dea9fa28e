"""Tasks for model files."""
