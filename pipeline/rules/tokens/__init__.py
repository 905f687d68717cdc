"""Count tokens, divide them, and shorten to them."""
