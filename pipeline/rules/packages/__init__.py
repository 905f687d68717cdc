"""Context packages for agents."""
