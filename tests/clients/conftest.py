"""These tests drive real clients. `.ci/install-clients DIR` installs them; put DIR/bin on PATH."""

import pytest

from ..sdk.conftest import english, stand_in  # noqa: F401
from ..sdk.helpers import serving


@pytest.fixture
def gateway(stand_in, monkeypatch):  # noqa: F811
    """`lingxi serve`, and the two variables that docs/concepts/gateway.md tells users to set."""
    with serving("--api-key", "key") as (url, _):
        monkeypatch.setenv("OPENAI_BASE_URL", url)
        monkeypatch.setenv("OPENAI_API_KEY", "key")
        yield url
