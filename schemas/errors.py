"""Every error that prebrief raises on purpose. Each message names the cause and the way out."""


class PrebriefError(Exception):
    """The root of all prebrief errors."""


class InputError(PrebriefError):
    """An event, file or argument is not valid. Nothing was stored."""


class SettingsError(PrebriefError):
    """A setting is unknown or not valid, or names something that cannot be loaded."""


class ConflictError(PrebriefError):
    """An id is already taken by other content."""


class NotFoundError(PrebriefError):
    """The tenant has no such conversation, turn, fact or dead letter."""


class UnavailableError(PrebriefError):
    """The database or Redis cannot be reached. Trying again later is safe."""


class TurnError(PrebriefError):
    """A turn that was waited for became a dead letter, or did not finish in time."""


class JobError(PrebriefError):
    """Background work failed. The message is safe to log."""

    def __init__(
        self, message: str, *, is_final: bool = False, retry_after: float | None = None, is_outage: bool = False
    ) -> None:
        super().__init__(message)
        self.is_outage = is_outage
        self.is_final = is_final
        self.retry_after = retry_after


class BudgetError(PrebriefError):
    """What may not be dropped does not fit."""

    def __init__(self, needed: int, budget: int, what: str = "Tier 1") -> None:
        super().__init__(f"{what} needs {needed} tokens, and the budget is {budget}. Raise the budget, or shorten it.")
        self.needed = needed
        self.budget = budget
