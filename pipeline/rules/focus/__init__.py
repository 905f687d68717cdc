"""The first pass of the focused strategy."""
