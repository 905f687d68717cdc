"""What the settings file can hold, a module for each of its tables."""
