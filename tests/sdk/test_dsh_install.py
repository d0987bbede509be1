"""`lingxi dsh` and `stallguard dsh`, on patch files as users save them. tests/clients runs DSH."""

import sys
from pathlib import Path

import pytest
import yaml
from click.testing import CliRunner

from lingxi_sdk.cli.dsh import dsh as lingxi_dsh
from stallguard.cli.dsh import command as stallguard_dsh

USERS = """\
# 我的设置
- id: llm-pi-ai   # mine
  config:
    providers:
      other: {apiKeyEnv: !!js process.env.NAME, on: 010}
- id: agent-default-model
  config:
    provider: other
    note: |
      - insert:

# The end.
"""
FILES = {
    "plain": USERS.encode(),
    "BOM and CRLF": USERS.replace("\n", "\r\n").encode("utf-8-sig"),
    "GBK": USERS.encode("gbk"),
    "indented": "".join(f"  {line}" for line in USERS.splitlines(True)).encode(),
    "document marks": f"---\n{USERS}...\n".encode(),
    "DSH's template": b"# Your patch layer\n[]\n",
    "only an empty list": b"[]\n",
    "JSON": b'[\n  {"id": "a", "disabled": true}\n]\n',
    "trailing comma": b"[{id: a}, # why\n]",
}


@pytest.fixture(autouse=True)
def patch(monkeypatch):
    monkeypatch.setenv("STALLGUARD_LANG", "en")
    path = Path.home() / ".dsh/cordis.patch.yml"
    path.parent.mkdir()
    return path


def run(group, *arguments, status=0):
    done = CliRunner().invoke(group, arguments, catch_exceptions=False)
    assert done.exit_code == status, done.output
    return done.output


def rows(path):
    return yaml.load(path.read_bytes().decode(errors="replace"), yaml.BaseLoader)


def plugins(path):
    return {entry["id"]: entry for row in rows(path) for entry in row.get("insert", ())}


@pytest.mark.parametrize("form", FILES)
def test_install_adds_rows_can_be_repeated_and_is_undone(patch, form):
    patch.write_bytes(FILES[form])
    before = rows(patch)
    run(lingxi_dsh, "install", "--default")
    run(stallguard_dsh, "install")
    assert rows(patch)[: len(before)] == before
    assert rows(patch)[-2]["config"]["provider"] == "lingxi"
    for entry in plugins(patch).values():
        assert Path(entry["name"]).is_file()
        assert entry["config"]["python"] == sys.executable
    assert "Nothing needed" in run(lingxi_dsh, "install", "--default")
    assert "Nothing needed" in run(stallguard_dsh, "install")
    run(lingxi_dsh, "remove")
    assert list(plugins(patch)) == ["stallguard"]
    run(stallguard_dsh, "remove")
    assert patch.read_bytes() == FILES[form]


@pytest.mark.parametrize("text", ["- id: a", "# only a comment", "[] # none"])
def test_a_file_with_no_final_line_break(patch, text):
    patch.write_text(text)
    before = yaml.load(text + "\n", yaml.BaseLoader) or []
    run(stallguard_dsh, "install")
    run(stallguard_dsh, "remove")
    assert (rows(patch), text in patch.read_text()) == (before, True)


def test_remove_leaves_no_file_that_install_made(patch):
    assert "lingxi login" in run(lingxi_dsh, "install", "--default")
    run(lingxi_dsh, "remove")
    assert "Nothing needed" in run(lingxi_dsh, "remove")
    assert list(patch.parent.iterdir()) == []


@pytest.mark.parametrize(
    "content",
    [b"- a: [", b"- a: |\n    no line break", b"id: a", "[]".encode("utf-16"), b"[" * 10_000],
)
def test_a_broken_file_is_named_and_left_alone(patch, content):
    patch.write_bytes(content)
    assert str(patch) in run(stallguard_dsh, "install", status=1)
    assert patch.read_bytes() == content


def test_rows_added_after_ours_stay_and_a_default_picked_in_dsh_goes(patch):
    run(lingxi_dsh, "install")
    patch.write_text(patch.read_text("utf-8") + USERS, "utf-8")
    profile = patch.parent / "profiles/desktop/cordis.patch.yml"
    profile.parent.mkdir(parents=True)
    profile.write_text("- id: agent-default-model\n  config:\n    provider: lingxi\n# Mine.\n")
    run(lingxi_dsh, "remove")
    assert (patch.read_text("utf-8"), profile.read_text()) == (USERS, "# Mine.\n[]\n")


def test_a_moved_installation_replaces_its_row(patch, monkeypatch):
    run(stallguard_dsh, "install")
    python = "C:\\用户\\a b #c: d\\" + "long name " * 10 + "\\python.exe"
    monkeypatch.setattr(sys, "executable", python)
    run(stallguard_dsh, "install")
    assert (len(rows(patch)), plugins(patch)["stallguard"]["config"]["python"]) == (1, python)


def test_a_plugin_is_never_loaded_twice(patch):
    profile = patch.parent / "profiles/web/cordis.patch.yml"
    run(stallguard_dsh, "install", "--profile", "web")
    assert (patch.exists(), list(plugins(profile))) == (False, ["stallguard"])
    run(stallguard_dsh, "install")
    assert "all profiles" in run(stallguard_dsh, "install", "--profile", "web")
    assert "all profiles" in run(stallguard_dsh, "remove", "--profile", "web", status=1)
    assert (profile.exists(), list(plugins(patch))) == (False, ["stallguard"])
    assert "headless" in run(stallguard_dsh, "install", "--profile", "../wbe", status=1)


def test_the_users_own_lingxi_provider_keeps_its_name_and_its_default(patch):
    patch.write_text(own := USERS.replace("other", "lingxi"), "utf-8")
    run(lingxi_dsh, "install", "--default")
    assert rows(patch)[-1]["config"]["provider"] == "wps-lingxi"
    run(lingxi_dsh, "remove")
    assert patch.read_text("utf-8") == own


@pytest.mark.skipif(sys.platform == "win32", reason="POSIX links and modes")
def test_a_linked_file_stays_linked_and_keeps_its_mode(patch):
    real = Path("dotfiles.yml").absolute()
    real.write_text(USERS, "utf-8")
    real.chmod(0o640)
    patch.symlink_to(real)
    run(stallguard_dsh, "install")
    assert (patch.is_symlink(), real.stat().st_mode & 0o777) == (True, 0o640)
    assert list(plugins(real)) == ["stallguard"]


def test_the_plugin_that_stallguard_replaces_is_named(patch):
    manifest = patch.parent / "profiles/desktop/package.json"
    manifest.parent.mkdir(parents=True)
    manifest.write_text('{"dependencies": {"dsh-stall-guard": "1"}}')
    assert "dsh-stall-guard is installed" in run(stallguard_dsh, "install")
