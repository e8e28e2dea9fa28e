"""Tasks for the catalog and the store."""
