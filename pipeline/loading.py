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
        raise SettingsError(f'The {what} "{path}" cannot be imported: {type(error).__name__}: {error}') from error
