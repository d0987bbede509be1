"""`.ci/wine` runs these tests with a Python for Windows. This marks what Wine cannot do."""

import os

import pytest

IN_WINE = os.name == "nt" and "WINELOADER" in os.environ


def not_in_wine(reason):
    return pytest.mark.skipif(IN_WINE, reason=f"Wine {reason}")
