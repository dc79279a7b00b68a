"""The live page: a shell with no data in it, and the views that it fetches with the token."""

from importlib import resources

from fastapi import APIRouter, Response

from labd.service.service import Service


def shell(signed_in: bool) -> Response:
    body = (resources.files(__name__) / "static" / "index.html").read_bytes()
    return Response(body, 200 if signed_in else 401, {} if signed_in else {"WWW-Authenticate": "Bearer"}, "text/html")


def routes(service: Service) -> tuple[APIRouter, APIRouter]:
    return APIRouter(), APIRouter()
