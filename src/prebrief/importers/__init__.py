"""Read chat histories from files. Each format is one module that yields events' fields."""

from prebrief.importers.document import Understood
from prebrief.importers.options import ReadOptions
from prebrief.importers.reading import Reading

__all__ = ["ReadOptions", "Reading", "Understood"]
