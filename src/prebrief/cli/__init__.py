"""The `prebrief` command. Only a command's own module imports the pipeline, so that `prebrief --help` is instant."""

from prebrief.cli.entry import main

__all__ = ["main"]
