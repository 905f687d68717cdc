"""`python -m prebrief` is the `prebrief` command."""

import sys

from prebrief.cli import main

if __name__ == "__main__":
    sys.exit(main())
