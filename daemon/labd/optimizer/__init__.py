"""Bayesian optimization as a pure function of the space, the trials so far and a seed."""

from labd.optimizer.advice import Advice
from labd.optimizer.candidates import Constraints
from labd.optimizer.likeness import likeness
from labd.optimizer.response import Prediction, response
from labd.optimizer.search import Consultation, consult, suggest
from labd.optimizer.space import Categorical, Continuous, Dimension, Integer, Space, Value
from labd.optimizer.trials import Point
from labd.optimizer.verdict import Verdict, judge

__all__ = [
    "Advice",
    "Categorical",
    "Constraints",
    "Consultation",
    "Continuous",
    "Dimension",
    "Integer",
    "Point",
    "Prediction",
    "Space",
    "Value",
    "Verdict",
    "consult",
    "judge",
    "likeness",
    "response",
    "suggest",
]
