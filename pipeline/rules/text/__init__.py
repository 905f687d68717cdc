"""Read and mark up chat text."""
