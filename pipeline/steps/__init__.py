"""Read, decide, write. Every step is safe to run twice."""
