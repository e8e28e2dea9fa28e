"""End-to-end suites: run a job, and compare its log with a baseline."""
