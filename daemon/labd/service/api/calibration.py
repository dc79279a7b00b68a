"""Calibration over the HTTP API. It is for people, so it is no tool."""

from fastapi import APIRouter

from labd.calibration.steps import Overview, Progress, Step, overview
from labd.service.api.guard import Actor
from labd.service.service import Service


def calibration_routes(service: Service) -> APIRouter:
    router, bench = APIRouter(tags=["bench"]), service.bench

    @router.get("/calibrations")
    async def calibrations() -> Overview:
        """This bench's calibrations, and what can be calibrated."""
        return await service.thread.do(lambda: overview(service.lab, bench.calibrations.records, bench.now()))

    @router.post("/calibrations")
    async def calibrate(step: Step, actor: Actor) -> Progress:
        """Do one step of a calibration, and answer when its dose is over and its reading has settled."""
        return await service.calibrate(actor, step)

    return router
