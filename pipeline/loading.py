"""Load what the settings name by import path."""

import pkgutil
from typing import Any

from prebrief.schemas.errors import SettingsError


def load_object(path: str, what: str) -> Any:
    if ":" not in path:
        raise SettingsError(f'The {what} "{path}" is not known. Name your own as "module:name".')
    try:
        return pkgutil.resolve_name(path)
    except Exception as error:
        cause = f"{type(error).__name__}: {error}"
        # Unlike `python script.py`, a command does not import from the folder that it is run in.
        if isinstance(error, ModuleNotFoundError) and error.name == path.partition(":")[0].partition(".")[0]:
            cause += ". Install it, or put its folder on PYTHONPATH."
        raise SettingsError(f'The {what} "{path}" cannot be imported: {cause}') from error
