"""The pytest fixture, which pytest finds through an entry point."""

from collections.abc import Iterator

import pytest

from .server import StandIn


@pytest.fixture
def lingxi_stand_in(monkeypatch: pytest.MonkeyPatch) -> Iterator[StandIn]:
    """A running stand-in that every `Lingxi()` made during the test talks to."""
    with StandIn() as stand_in:
        monkeypatch.setenv("LINGXI_BASE_URL", stand_in.base_url)
        monkeypatch.setenv("LINGXI_WPS_SID", stand_in.wps_sid)
        yield stand_in
