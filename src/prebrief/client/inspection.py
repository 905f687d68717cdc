"""For the inspector and `prebrief.testing`: a tenant's turns, explained and tried again."""

from functools import partial

from prebrief.client.client import Client
from prebrief.pipeline.memory import edits
from prebrief.pipeline.queries import inspection, what_if
from prebrief.pipeline.queries.inspection import IMAGE_TYPES, LAST, ConversationTop, Span
from prebrief.pipeline.queries.remedies import LARGEST_BUDGET, changed
from prebrief.pipeline.queries.traffic import SAMPLE, Traffic
from prebrief.pipeline.queries.what_if import Case, Provided, stored_case

__all__ = [
    "IMAGE_TYPES",
    "LARGEST_BUDGET",
    "LAST",
    "SAMPLE",
    "Case",
    "ConversationTop",
    "Inspection",
    "Provided",
    "Span",
    "Traffic",
    "changed",
]


class Inspection(inspection.Inspection):
    def __init__(self, client: Client) -> None:
        super().__init__(services := client._services, tenant := client.tenant)
        self.case = partial(stored_case, services)
        self.what_if = partial(what_if.what_if, services)
        self.previewed = partial(what_if.previewed, services, tenant)
        self.with_provider_alone = partial(what_if.with_provider_alone, services, tenant)
        self.user_memory = partial(edits.user_memory, services, tenant)
        self.add_fact = partial(edits.add_fact, services, tenant)
