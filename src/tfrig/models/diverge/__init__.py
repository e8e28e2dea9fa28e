"""Find the first operation at which two runtimes part."""
