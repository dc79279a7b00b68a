"""The emergency stop where no daemon answers."""

from labd.service.service import Service


async def prepare_for_stop(service: Service) -> None:
    pass
