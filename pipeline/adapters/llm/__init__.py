"""Model calls. Start at `client`."""
