"""The summary of everything before the recent messages."""

from prebrief.pipeline.memory.summary import SummaryBuilder
from prebrief.pipeline.memory.turn import Turn
from prebrief.pipeline.providers.base import BuiltIn
from prebrief.pipeline.rules.summary.fold import render
from prebrief.schemas.base import Json
from prebrief.schemas.decision import Catalogue, Offer
from prebrief.schemas.part import Traits
from prebrief.schemas.section import Item, Layer, Section
from prebrief.schemas.settings.providers import Point

_DESCRIPTION = "A summary of the conversation before its recent messages."


class RollingSummary(BuiltIn):
    name = "summary"
    _traits = Traits("summary", "optional", "summary")
    priority = 80
    layer: Layer = "conversation"
    stable = True
    points: tuple[Point, ...] = ("turn", "session_start", "memory_query")

    def _offer(self, turn: Turn, catalogue: Catalogue, *, is_optional: bool) -> None:
        if is_optional:
            catalogue.providers.append(Offer(self.name, self.name, _DESCRIPTION, is_for_recaps=True))

    def build(self, turn: Turn) -> Section:
        builder, upto = SummaryBuilder.of(turn), turn.plan.start
        if upto == 1 or not builder.room:
            return Section()
        data: Json = {}
        summary = None
        if turn.policy.summary_writer == "model":
            # A replay uses the model's summary only if the turn did, whatever has been written since.
            is_allowed = turn.cited is None or self.name in turn.cited
            summary = builder.written(upto) if is_allowed else None
            data = {"cites": {"written": upto}} if summary else {"jobs": [{"kind": "model_summary", "upto": upto}]}
        summary = summary or builder.roll(upto)
        report = summary.report
        reason = (
            f"{'a model wrote it' if summary.written else 'built in'}; its last update preserved {report.preserved}, "
            f"compressed {report.compressed} and archived {report.archived} messages"
        )
        text = render(summary)
        return Section(items=[Item(text=text, reason=reason)] if text else [], data=data)
