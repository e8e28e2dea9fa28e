"""Cut models, and find the operation at which two runtimes part."""
