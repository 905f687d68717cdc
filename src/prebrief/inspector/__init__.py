"""The inspector: server-rendered pages that show what each context held, and why."""

from fastapi import APIRouter

from prebrief.inspector import access, conversations, frame, memory, overview, trying, turns, users

router = APIRouter(include_in_schema=False)
router.include_router(frame.entrance)
# The frame comes last, since it answers for every address that has no page.
for _pages in (access, overview, conversations, memory, turns, trying, users, frame):
    router.include_router(_pages.router)

__all__ = ["router"]
