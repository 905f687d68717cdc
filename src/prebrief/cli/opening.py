"""Open the settings and the client for a command.

The package's own names load on first use: `pack` needs no client, and `worker` must first take over the signals.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import prebrief
from prebrief import logs


def loaded_settings(log_level: str = "warning", **overrides: Any) -> "prebrief.Settings":
    settings = prebrief.load_settings(**overrides)
    logs.configure(settings.log_format, log_level)
    return settings


def opened(tenant: str = "default", settings: "prebrief.Settings | None" = None) -> "prebrief.Client":
    """For commands that store something. A missing database is made."""
    return prebrief.Client(settings or loaded_settings(), tenant=tenant)


@contextmanager
def opened_if_there(tenant: str) -> Iterator["prebrief.Client"]:
    """For commands that need what is already stored. A missing SQLite file reads as empty, and is not made."""
    settings = loaded_settings()
    with ExitStack() as stack:
        if missing := missing_database(settings):
            from prebrief.cli.output.screen import note

            note(f"There is no database at {missing} yet. PREBRIEF_DATABASE_URL names another.")
            settings = settings.model_copy(update={"database_url": stack.enter_context(scratch_database())})
        yield stack.enter_context(opened(tenant, settings))


@contextmanager
def scratch_database() -> Iterator[str]:
    from sqlalchemy import URL

    with TemporaryDirectory(prefix="prebrief-") as folder:
        yield URL.create("sqlite", database=str(Path(folder) / "prebrief.db")).render_as_string()


def missing_database(settings: "prebrief.Settings") -> Path | None:
    """The SQLite file that the settings name, if there is none. The store reports a URL that is not valid."""
    from sqlalchemy import exc, make_url

    try:
        url = make_url(settings.database_url)
        if url.get_backend_name() != "sqlite" or url.database in (None, "", ":memory:"):
            return None
        file = Path(str(url.database)).expanduser().absolute()
        return None if file.exists() else file
    except (exc.ArgumentError, ValueError, RuntimeError):
        return None
