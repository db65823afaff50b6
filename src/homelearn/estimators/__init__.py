"""Factorial codes for any numeric table, as scikit-learn transformers."""

from homelearn.estimators.factorial import FactorialCode
from homelearn.estimators.predictability import PredictabilityMinimization

__all__ = ["FactorialCode", "PredictabilityMinimization"]
