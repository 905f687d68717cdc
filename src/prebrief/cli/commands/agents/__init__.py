"""The commands under "For agents" in the help."""
