"""A module for each command, in a folder for each heading of the help."""
