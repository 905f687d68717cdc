"""Open the settings and the client for a command."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from prebrief.client import Client
    from prebrief.schemas.settings.general import Settings


def loaded_settings(log_level: str = "warning", **overrides: Any) -> "Settings":
    from prebrief import logs
    from prebrief.config import load_settings

    settings = load_settings(**overrides)
    logs.configure(settings, log_level)
    return settings


def opened(tenant: str = "default", settings: "Settings | None" = None) -> "Client":
    """For commands that store something. A missing database is made."""
    from prebrief.client import Client

    return Client(settings or loaded_settings(), tenant=tenant)


@contextmanager
def opened_if_there(tenant: str) -> Iterator["Client"]:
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
    from tempfile import TemporaryDirectory

    from sqlalchemy import URL

    with TemporaryDirectory(prefix="prebrief-") as folder:
        yield URL.create("sqlite", database=str(Path(folder) / "prebrief.db")).render_as_string()


def missing_database(settings: "Settings") -> Path | None:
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
