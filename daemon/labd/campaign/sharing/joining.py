"""All that can be wrong with a shared campaign, found before its run is queued."""

import asyncio
import uuid
from contextlib import closing
from typing import TYPE_CHECKING

from labd.campaign.sharing.report import Disagreement
from labd.config.document import Document
from labd.core.background import detached
from labd.core.errors import FileError, InputError
from labd.experiment.experiment import Experiment
from labd.store.rows import Membership
from labd.store.shared_database import VARIABLE, cause, connector

if TYPE_CHECKING:
    from labd.campaign.sharing.study import Study


PATIENCE = 60  # s, for a server that takes the connection and then says nothing


async def enrol(experiment: Experiment, *, simulated: bool) -> Membership:
    """Join the campaign, or begin it. Raises FileError."""
    assert experiment.file.shared
    try:
        identity = await _join(experiment, simulated, create=True)
    except InputError as error:
        raise _located(experiment, error) from None
    return Membership(experiment.file.shared.campaign, experiment.lab.name, identity, uuid.uuid4().hex)


def check(experiment: Experiment, *, simulated: bool) -> list[str]:
    """Raises FileError if the campaign would refuse this file. The rest may differ for a daemon, so it warns."""
    try:
        asyncio.run(_join(experiment, simulated, create=False))
    except Disagreement as error:
        raise _located(experiment, error) from None
    except InputError as error:
        return [f"the file was not compared with the shared campaign: {error}"]
    return []


async def _join(experiment: Experiment, simulated: bool, *, create: bool) -> str:
    def join() -> str:
        with closing(study_of(experiment, simulated)) as study:
            return study.join(create=create)

    if experiment.kind != "campaign":
        raise Disagreement("shared", "is for a campaign, which has `parameters` and a `goal`")
    try:
        return await asyncio.wait_for(detached(join), PATIENCE)
    except InputError:
        raise
    except Exception as error:
        why = f"no answer in {PATIENCE} s" if isinstance(error, TimeoutError) else cause(error)
        raise InputError(f"cannot use the database that {VARIABLE} names: {why}") from None


def _located(experiment: Experiment, error: InputError) -> FileError:
    document = Document(experiment.text, experiment.path)
    key = error.key if isinstance(error, Disagreement) and error.key in document.data else "shared"
    document.complain((key,), str(error))
    return FileError(document.problems)


def study_of(experiment: Experiment, simulated: bool) -> "Study":
    """Importing Optuna takes a second, so this too is done detached."""
    connect = connector()
    from labd.campaign.sharing.study import Study

    return Study(connect, experiment, simulated=simulated)
