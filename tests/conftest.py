import os
import signal

import pytest
from hypothesis import settings

from tests import wine

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

AMBIENT = ("_PROXY", "_CA_BUNDLE", "SSL_CERT_", "LINGXI_", "STALLGUARD_", "DSH_HOME", "XDG_")
# Without cached bytecode, each Python that a test starts would compile the project again.
AMBIENT += ("PYTHONDONTWRITEBYTECODE",)
AMBIENT += ("LC_ALL", "LC_MESSAGES", "LANGUAGE")


def pytest_configure(config):
    if wine.IN_WINE:
        wine.set_up(config)
    # Under `&` or nohup these start out ignored, which every child of a test would inherit.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for number in signal.Signals:
        if number.name in ("SIGHUP", "SIGQUIT"):
            signal.signal(number, signal.SIG_DFL)


@pytest.fixture(autouse=True)
def clean_environment(monkeypatch, tmp_path, tmp_path_factory):
    """No test sees the user's proxy, cookie or settings, or writes outside its own folders."""
    for name in list(os.environ):
        if any(part in name.upper() for part in AMBIENT):
            monkeypatch.delenv(name)
    home = tmp_path_factory.mktemp("home")
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(home))
    # On Windows, platformdirs asks the system for these folders, unless it is told otherwise.
    for name in ("LOCAL_APPDATA", "APPDATA"):
        monkeypatch.setenv(f"WIN_PD_OVERRIDE_{name}", str(home / name))
    monkeypatch.setenv("LANG", "C.UTF-8")  # Messages are in English, whatever the user's language.
    monkeypatch.setenv("LINGXI_CONFIG_DIR", str(home / "lingxi"))
    monkeypatch.chdir(tmp_path)
