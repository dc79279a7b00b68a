"""The experiment file. What it holds decides what kind it is."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from labd.actions.arguments import UnitName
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

    derived: AnyExpression | None = Field(None, alias="is")  # an expression of other results and parameters
    unit: UnitName | None = None
    min: AnyQuantity | None = None  # a lower value is refused
    max: AnyQuantity | None = None  # a higher value is refused


class GoalConfig(Section):
    maximize: str | list[str] | None = None  # a result's name, or a list of them
    minimize: str | list[str] | None = None  # a result's name, or a list of them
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
    steps: int | None = Field(None, ge=1, le=1_000_000)  # trials, or a task's decisions
    time: Seconds | None = None  # such as 12 h
    tokens: int | None = Field(None, ge=1)  # of the LLM, in and out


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
    name: str | None = Field(None, min_length=1, max_length=80)  # by default the file's
    objective: str = Field("", max_length=2000)  # what it is for, in words; an LLM reads this
    # what is varied, by name; a procedure uses each as $name
    parameters: dict[Name, Parameter] = Field({}, max_length=30)
    constraints: list[AnyExpression] = Field([], max_length=50)  # conditions on the parameters, which every trial meets
    design: DesignConfig | None = None  # a designed experiment, in place of a list of trials
    trials: list[dict[str, Any]] = []  # fixed values of the parameters; lists multiply
    setup: Procedure = []  # done once, before the first trial
    procedure: Procedure = []  # done in each trial
    cleanup: Procedure = []  # done after each trial, even a failed one, but not after a trip
    teardown: Procedure = []  # done once, after the last trial
    procedures: dict[Name, SubProcedure] = Field({}, max_length=100)  # lists of actions for `call`, by name
    analysis: Procedure = Field([], max_length=100)  # fits and computations over all trials
    results: dict[Name, Result] = Field({}, max_length=100)  # derived results, and the valid ranges of measured ones
    goal: GoalConfig | None = None  # what a campaign searches for
    tools: list[str] | None = None  # what a task's LLM may do
    answers: dict[Name, Wanted] = Field({}, max_length=20)  # what a task is to find out, by name
    limits: dict[str, Limits] = {}  # by instrument; they can only tighten the lab's
    interlocks: dict[str, Interlock] = {}  # watched for as long as the run lasts, by name
    approval: Approval | None = None  # has a person agree to steps
    budget: Budget = Budget()  # the run ends when any of these is used up
    agent: AgentConfig = AgentConfig()  # who decides, and what it is told
    shared: SharedConfig | None = None  # one campaign on several benches
    warm_start: list[str] = Field([], max_length=100)  # ids of earlier runs, and CSV files
