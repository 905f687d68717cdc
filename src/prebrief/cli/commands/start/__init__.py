"""The commands under "Try it" in the help."""
