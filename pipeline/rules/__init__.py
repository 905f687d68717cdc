"""Pure decisions: the clock and the token counter are arguments."""
