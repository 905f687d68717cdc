"""The rolling summary. Start at `fold`."""
