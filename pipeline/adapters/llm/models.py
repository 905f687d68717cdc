"""The models that the settings declare."""

from prebrief.pipeline.adapters.llm.client import Llm
from prebrief.schemas.completion import ModelError
from prebrief.schemas.settings.general import Settings


class Models:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._llms = {name: Llm(settings.model_named(name), name) for name in (None, *settings.models)}

    def with_fallbacks(self, name: str | None) -> list[Llm]:
        """None is [llm]."""
        return [self._llms[each] for each in self._settings.with_fallbacks(name)]

    @property
    def side(self) -> Llm:
        """The one for summaries, facts and the first pass."""
        return self._llms[self._settings.llm.side_model]

    def ask(self, system: str, user: str, *, timeout: float | None = None, tokens: int = 0) -> str:
        """A side call. With a timeout it has no time to try a second model, and goes to the first that is up."""
        llms = sorted(self.with_fallbacks(self.side.name), key=lambda llm: llm.is_down)
        for llm in llms[:-1] if timeout is None else ():
            try:
                return llm.ask(system, user, tokens=tokens)
            except ModelError as error:
                if not error.is_outage:
                    raise
        return llms[-1 if timeout is None else 0].ask(system, user, timeout=timeout, tokens=tokens)

    def close(self) -> None:
        for llm in self._llms.values():
            llm.close()
