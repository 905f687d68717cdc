"""From a turn's parts to its request and receipt. Start at `assemble`."""
