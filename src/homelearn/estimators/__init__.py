"""Factorial codes and independent components of numeric tables, as scikit-learn transformers."""

from homelearn.estimators.factorial import FactorialCode
from homelearn.estimators.independent import IndependentComponents
from homelearn.estimators.predictability import PredictabilityMinimization

__all__ = ["FactorialCode", "IndependentComponents", "PredictabilityMinimization"]
