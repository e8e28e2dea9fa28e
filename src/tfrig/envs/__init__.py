"""The release catalog, interpreters, and the store of environments and tools."""
