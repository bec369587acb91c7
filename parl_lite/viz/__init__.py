"""Figures."""

from parl_lite.viz.curves import learning_curves

__all__ = ["learning_curves"]
