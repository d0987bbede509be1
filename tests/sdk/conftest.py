import pytest

from lingxi_sdk.testing import StandIn

from .helpers import SECRET, server_tls


@pytest.fixture(autouse=True)
def english(clean_environment, monkeypatch):
    monkeypatch.setenv("LINGXI_LANG", "en")
    # So that a test which forgets its stand-in cannot reach the service.
    monkeypatch.setenv("LINGXI_BASE_URL", "http://127.0.0.1:1")


@pytest.fixture
def stand_in(lingxi_stand_in, monkeypatch):
    monkeypatch.setenv("LINGXI_WPS_SID", SECRET)
    return lingxi_stand_in


@pytest.fixture
def lingxi(stand_in):
    with stand_in.client(SECRET) as client:
        yield client


@pytest.fixture
def tls(tmp_path, monkeypatch):
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "ca.pem"))
    return server_tls(tmp_path / "ca.pem")


@pytest.fixture
def secure(tls):
    with StandIn(tls) as server:
        yield server
