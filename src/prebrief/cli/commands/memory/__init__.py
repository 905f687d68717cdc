"""The commands under "Memory" in the help."""
