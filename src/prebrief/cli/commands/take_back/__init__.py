"""The commands under "Take back" in the help."""
