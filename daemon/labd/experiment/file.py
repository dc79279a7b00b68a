"""The experiment file. What it holds decides what kind it is."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from labd.actions.ask import UnitName
from labd.actions.base import Procedure
from labd.actions.call import SubProcedure
from labd.config.document import Section
from labd.config.instrument import Name
from labd.config.interlock import Interlock
from labd.config.limits import Limits
from labd.core.errors import InputError
from labd.core.quantity import AnyExpression, AnyQuantity, Seconds
from labd.experiment.design import DesignConfig
from labd.experiment.parameters import Parameter

Kind = Literal["recipe", "campaign", "task"]
MAX_GOALS = 4


class Result(Section):
    """A result that `is` derived from others, or the valid range of one that is measured."""

    derived: AnyExpression | None = Field(None, alias="is")
    unit: UnitName | None = None
    min: AnyQuantity | None = None
    max: AnyQuantity | None = None


class GoalConfig(Section):
    maximize: str | list[str] | None = None
    minimize: str | list[str] | None = None
    target: AnyQuantity | None = None  # reaching it ends the run
    confirm: int = Field(0, ge=0, le=20)  # repeats whose mean, with the first, has to reach the target too
    require: AnyExpression | None = None  # a trial that does not meet it is never the best

    @model_validator(mode="after")
    def _names_each_once(self) -> Self:
        names = [name for name, _ in self.results]
        if not 0 < len(names) <= MAX_GOALS or len(set(names)) < len(names):
            raise InputError(f"give `maximize` or `minimize`, with the names of 1 to {MAX_GOALS} different results")
        if self.target and len(names) > 1:
            raise InputError("a `target` goes with one goal; with several, put a bound under `require`")
        if self.confirm and not self.target:
            raise InputError("`confirm` goes with a `target`")
        return self

    @property
    def results(self) -> list[tuple[str, bool]]:
        """Each name, and whether it is maximized."""
        sides = ((self.maximize, True), (self.minimize, False))
        listed = (([side] if isinstance(side, str) else side or [], more) for side, more in sides)
        return [(name.removeprefix("$"), more) for names, more in listed for name in names]

    @property
    def result(self) -> str:
        return self.results[0][0]


class Wanted(Section):
    """Something that a task is to find out."""

    unit: UnitName = ""
    description: str = Field("", max_length=300)


class Budget(Section):
    steps: int | None = Field(None, ge=1, le=1_000_000)
    time: Seconds | None = None
    tokens: int | None = Field(None, ge=1)


class Approval(Section):
    """A person has to agree to each step, or to each trial for which `when` holds."""

    when: AnyExpression | None = None
    timeout: Seconds = 3600


class AgentConfig(Section):
    decider: Literal["model", "optimizer", "external"] | None = None  # of a campaign; by default any model
    timeout: Seconds = 86400  # for which an external decider is awaited
    pending: int = Field(0, ge=0, le=1000)  # trials that may await a result when the next one starts
    plan: bool = False  # a task's model writes a plan first, and again after a failure
    reflect_every: int = Field(10, ge=0)  # steps; with 0 the model never reflects, not even after a surprise
    memory: Literal["state", "window", "summary", "full"] = "state"
    context: int = Field(4000, ge=200, le=100_000)  # tokens for what the model is told of the run so far


class SharedConfig(Section):
    """The database is named in the environment, since its URL holds a password."""

    campaign: str = Field(min_length=1, max_length=200, pattern=r"^[^\x00-\x1f]+$")  # the same on every bench
    release_after: Annotated[Seconds, Field(ge=1, le=1e8)] = 600  # of silence, a bench's unfinished trials are given up


class ExperimentFile(Section):
    name: str | None = Field(None, min_length=1, max_length=80)
    objective: str = Field("", max_length=2000)
    parameters: dict[Name, Parameter] = Field({}, max_length=30)
    constraints: list[AnyExpression] = Field([], max_length=50)
    design: DesignConfig | None = None
    trials: list[dict[str, Any]] = []
    setup: Procedure = []
    procedure: Procedure = []
    cleanup: Procedure = []
    teardown: Procedure = []
    procedures: dict[Name, SubProcedure] = Field({}, max_length=100)
    analysis: Procedure = Field([], max_length=100)
    results: dict[Name, Result] = Field({}, max_length=100)
    goal: GoalConfig | None = None
    tools: list[str] | None = None
    answers: dict[Name, Wanted] = Field({}, max_length=20)
    limits: dict[str, Limits] = {}
    interlocks: dict[str, Interlock] = {}
    approval: Approval | None = None
    budget: Budget = Budget()
    agent: AgentConfig = AgentConfig()
    shared: SharedConfig | None = None
    warm_start: list[str] = Field([], max_length=100)  # ids of earlier runs, and CSV files
