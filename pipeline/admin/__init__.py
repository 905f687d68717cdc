"""What an operator does to stored data."""
