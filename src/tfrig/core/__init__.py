"""What every job stands on: processes, results, errors, settings and files."""
