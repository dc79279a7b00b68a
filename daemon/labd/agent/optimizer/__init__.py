"""Bayesian optimisation as a pure function of the space, the trials so far and a seed."""

from labd.agent.optimizer.search import suggest
from labd.agent.optimizer.space import Categorical, Continuous, Dimension, Integer, Space, Value
from labd.agent.optimizer.trials import Point
from labd.agent.optimizer.verdict import Verdict, judge

__all__ = [
    "Categorical",
    "Continuous",
    "Dimension",
    "Integer",
    "Point",
    "Space",
    "Value",
    "Verdict",
    "judge",
    "suggest",
]
