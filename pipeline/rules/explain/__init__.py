"""Read a finished context back, and say why it is as it is."""
