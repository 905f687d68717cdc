"""Find facts in a message, add them up for a user, and rank them for a turn."""
