"""What every action with a pump shares."""

from collections.abc import Mapping

from pydantic import Field

from labd.actions.arguments import PumpName
from labd.actions.base import Action
from labd.config.lab import Lab
from labd.config.route import Route
from labd.core.expression import Scope


class Pumping(Action):
    pump: PumpName  # its name
    source: str | None = Field(None, alias="from")  # a container, where a valve offers several
    into: str | None = None  # a container, where a valve offers several

    @classmethod
    def offers(cls, lab: Lab) -> Mapping[str, str]:
        pumps = [lab.instruments[name] for name in lab.having("pump")]
        ends = (end for each in pumps for end in (("from", each.sources), ("into", each.targets)))
        return {**cls.offered, **{key: choices[0] for key, choices in ends if len(choices) > 1}}

    def route(self, scope: Scope, lab: Lab) -> Route:
        source, into = (
            str(scope.variable(end[1:])) if end and end[0] == "$" else end for end in (self.source, self.into)
        )
        return lab.route(self.pump, source, into)
