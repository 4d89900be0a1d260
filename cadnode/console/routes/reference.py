"""The API's description: OpenAPI for programs, and a page made from it for people."""

from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.routing import APIRoute

from cadnode.console.access.roles import ROLES
from cadnode.console.callers import API, Anyone, Needs
from cadnode.console.rendering import page

api, pages = APIRouter(), APIRouter()


@pages.get("/openapi.json")
@pages.get(f"{API}/openapi.json")
def openapi(request: Request) -> dict[str, Any]:
    """Open to all: it is the same at every site."""
    description: dict[str, Any] = request.app.openapi()
    for route in request.app.state.routes:
        for method in route.methods:
            if operation := description["paths"].get(route.path, {}).get(method.lower()):
                operation["x-roles"] = roles_of(route)
    description["components"]["schemas"]["HTTPValidationError"]["properties"]["detail"] = {"type": "string"}
    return description


@pages.get("/reference")
def reference_page(caller: Anyone) -> Response:
    return page(caller.request, "reference", paths=openapi(caller.request)["paths"], every_role=list(ROLES))


def roles_of(route: APIRoute) -> list[str]:
    gates = [dependency.call for dependency in route.dependant.dependencies]
    return next((gate for gate in gates if isinstance(gate, Needs)), Needs()).roles
