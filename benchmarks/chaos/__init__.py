"""Break a running cluster in seeded ways, then check that nothing was lost, repeated or reordered."""
