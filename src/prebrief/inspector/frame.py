"""The routes around the pages: the way in, the two files, and the page for an address that has none."""

from fastapi import APIRouter, Request, Response

from prebrief.inspector.access import Reading
from prebrief.inspector.routing import PREFIX, asset, new_router, redirect
from prebrief.schemas.errors import NotFoundError

entrance = APIRouter(include_in_schema=False)
router = new_router()


@entrance.get("/")
@entrance.get(PREFIX)
def way_in(request: Request) -> Response:
    return redirect(request, "/")


@router.get("/inspector.css")
def stylesheet() -> Response:
    """Its address holds a hash of it."""
    headers = {"Cache-Control": "max-age=31536000, immutable"}
    return Response(asset("inspector.css"), media_type="text/css", headers=headers)


@router.get("/icon.svg")
def icon() -> Response:
    return Response(asset("icon.svg"), media_type="image/svg+xml", headers={"Cache-Control": "max-age=86400"})


@router.get("/{_:path}")
def nowhere(visit: Reading) -> Response:
    raise NotFoundError("The inspector has no page at this address.")
