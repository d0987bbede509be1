import contextlib

import pytest

from tests.guard.origins import Origin


@pytest.fixture
def serve():
    """Starts an `Origin` with the given arguments; all are closed after the test."""
    with contextlib.ExitStack() as stack:
        yield lambda *args, **kwargs: stack.enter_context(Origin(*args, **kwargs))
