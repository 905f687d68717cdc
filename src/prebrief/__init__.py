"""Turns each inbound chat message into a budgeted, explained and replayable LLM request.

The names below are the public interface. Every module under this one is private, unless the docs name it.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from prebrief.client import Client as Client
    from prebrief.client.asynchronous import AsyncClient as AsyncClient
    from prebrief.config import load_settings as load_settings
    from prebrief.pipeline.memory.turn import Turn as Turn
    from prebrief.pipeline.providers.base import Provider as Provider
    from prebrief.pipeline.queries.packages import pack as pack
    from prebrief.schemas.context import Context as Context
    from prebrief.schemas.context import ReceiptRow as ReceiptRow
    from prebrief.schemas.errors import BudgetError as BudgetError
    from prebrief.schemas.errors import ConflictError as ConflictError
    from prebrief.schemas.errors import InputError as InputError
    from prebrief.schemas.errors import NotFoundError as NotFoundError
    from prebrief.schemas.errors import PrebriefError as PrebriefError
    from prebrief.schemas.errors import SettingsError as SettingsError
    from prebrief.schemas.errors import TurnError as TurnError
    from prebrief.schemas.errors import UnavailableError as UnavailableError
    from prebrief.schemas.event import Accepted as Accepted
    from prebrief.schemas.event import Event as Event
    from prebrief.schemas.fact import Fact as Fact
    from prebrief.schemas.fact import Finding as Finding
    from prebrief.schemas.package import Package as Package
    from prebrief.schemas.package import PackItem as PackItem
    from prebrief.schemas.policy import Policy as Policy
    from prebrief.schemas.section import Item as Item
    from prebrief.schemas.section import Section as Section
    from prebrief.schemas.settings.general import Settings as Settings
    from prebrief.standalone import answer_calls as answer_calls
    from prebrief.standalone import fit as fit

__version__ = "0.1.0"

# Each is imported when first used, so that `prebrief --help` loads none of them.
_HOMES = {
    "client": "Client",
    "client.asynchronous": "AsyncClient",
    "config": "load_settings",
    "pipeline.memory.turn": "Turn",
    "pipeline.providers.base": "Provider",
    "pipeline.queries.packages": "pack",
    "schemas.context": "Context ReceiptRow",
    "schemas.errors": "BudgetError ConflictError InputError NotFoundError PrebriefError SettingsError TurnError "
    "UnavailableError",
    "schemas.event": "Accepted Event",
    "schemas.fact": "Fact Finding",
    "schemas.package": "Package PackItem",
    "schemas.policy": "Policy",
    "schemas.section": "Item Section",
    "schemas.settings.general": "Settings",
    "standalone": "answer_calls fit",
}
_MODULE_OF = {name: module for module, names in _HOMES.items() for name in names.split()}

if not TYPE_CHECKING:
    __all__ = sorted(_MODULE_OF)

    def __getattr__(name: str) -> object:
        if name not in _MODULE_OF:
            raise AttributeError(f"module 'prebrief' has no attribute {name!r}")
        return getattr(import_module(f"prebrief.{_MODULE_OF[name]}"), name)

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
