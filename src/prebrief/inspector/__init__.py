"""The inspector: server-rendered pages that show what each context held, and why."""

from fastapi import APIRouter

router = APIRouter(include_in_schema=False)

__all__ = ["router"]
