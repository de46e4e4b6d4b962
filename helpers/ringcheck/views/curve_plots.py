"""The plots that set a step's runs over each other."""

from ringcheck.views.allreduce_plot import allreduce_curves
from ringcheck.views.training_plot import training_curves

__all__ = ["allreduce_curves", "training_curves"]
