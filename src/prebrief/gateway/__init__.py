"""The gateway: a front door that speaks the vendors' own APIs."""
