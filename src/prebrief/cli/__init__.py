"""The `prebrief` command. Its modules import the pipeline inside each command, so that `--help` is instant."""

from prebrief.cli.entry import main

__all__ = ["main"]
