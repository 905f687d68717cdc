"""For the inspector and `prebrief.testing`: a tenant's turns, explained and tried again."""

from functools import partial

from prebrief.client.client import Client
from prebrief.pipeline.memory import edits
from prebrief.pipeline.queries import inspection, what_if
from prebrief.pipeline.queries.inspection import IMAGE_TYPES, LAST, ConversationTop, Span
from prebrief.pipeline.queries.traffic import SAMPLE, Traffic
from prebrief.pipeline.queries.what_if import Provided
from prebrief.pipeline.queries.why import LARGEST_BUDGET, Case, stored_case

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
