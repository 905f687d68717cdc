"""The commands under "Operate" in the help."""
