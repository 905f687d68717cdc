"""The commands under "Bring messages in" in the help."""
