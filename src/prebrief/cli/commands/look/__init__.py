"""The commands under "Look" in the help."""
