"""How long a reply should be."""
