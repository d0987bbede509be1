"""Runs in Jupyter: `show(stream)` and the `%%lingxi` magic. Needs IPython."""

from .display import show
from .magic import load_ipython_extension

__all__ = ["load_ipython_extension", "show"]
