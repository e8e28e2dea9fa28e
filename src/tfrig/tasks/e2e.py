"""Tasks for end-to-end suites."""
