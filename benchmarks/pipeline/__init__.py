"""The whole pipeline, measured beside what a team would otherwise use. Run it with `make bench`."""
