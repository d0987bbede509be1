"""A channel is one record, and the code around the channels names no tool."""

import ast
import json
import os
import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

import stallguard
from stallguard import Guard, channels, classify
from stallguard.channels import registry
from stallguard.channels.source import Source, variables
from stallguard.channels.spec import Channel, Syntax, Tool, Upstream
from tests.guard.default_hosts import CONDA, DEBIAN, NPM, PYPI, PYPI_FILES
from tests.guard.packages import PAYLOAD
from tests.guard.tools import needs, posix_only

PACKAGE = Path(stallguard.__file__).parent
ZORK = """#!{python}
import os, sys, urllib.request
base = os.environ.get("ZORK_DEPOT", "http://depot.test")
urllib.request.urlretrieve(f"{{base}}/{{sys.argv[2]}}", sys.argv[2])
"""
ZORK_CHANNEL = Channel(
    "zork",
    tools=(
        Tool(
            "zork",
            Syntax(downloads="grab", writes="upload", source="ZORK_DEPOT"),
            sources=lambda context: [
                Source("zork", ("http://depot.test",), variables("ZORK_DEPOT"))
            ],
            cleanup="tools.npm.cleanup",
            retry=lambda context: True,
        ),
    ),
    upstreams=(
        Upstream("zork", ("http://depot.test",), ("http://mirror.test",), sample="file.bin"),
    ),
)


@pytest.fixture
def registered(monkeypatch):
    module = SimpleNamespace(CHANNEL=ZORK_CHANNEL)
    monkeypatch.setitem(sys.modules, "stallguard.ecosystems.zork", module)
    monkeypatch.setattr(registry, "_MODULES", f"{registry._MODULES} zork")
    registry.find_tool.cache_clear()
    yield
    registry.find_tool.cache_clear()


@pytest.fixture
def zork(serve, tmp_path, registered):
    """Runs `zork grab file.bin`, while its depot hangs and its mirror works."""
    program = tmp_path / "zork"
    program.write_text(ZORK.format(python=sys.executable))
    program.chmod(0o755)
    depot = serve("hang")
    depot.hosts["mirror.test"] = serve()
    env = depot.env()
    env["PATH"] = f"{tmp_path}:{env['PATH']}"
    return lambda **settings: Guard({"downloadSeconds": 1, **settings}).run(
        "zork grab file.bin", env=env, lang="en"
    )


@pytest.mark.usefixtures("registered")
def test_a_new_channel_gets_a_verdict():
    (step,) = classify("zork upload a; sudo ZORK_DEPOT=http://a.test zork grab b")
    assert (step.channel, step.host, step.target) == ("zork", "a.test", "b")
    assert "zork" in channels.mirror_keys()


@posix_only
def test_a_new_channel_gets_a_hint(zork):
    hint = zork().hint
    assert "zork grab (depot.test) made no progress" in hint
    assert "\n1. ZORK_DEPOT=http://mirror.test zork grab file.bin\n" in hint
    assert hint.endswith("Keep the lock file.")


@posix_only
def test_a_new_channel_gets_a_retry(zork):
    outcome = zork(retryMirrors=True)
    assert (outcome.returncode, outcome.mirror) == (0, "http://mirror.test")
    assert Path("file.bin").read_bytes() == PAYLOAD


def strings_in(path):
    """Each string in a module's code, other than its docstrings."""
    nodes = list(ast.walk(ast.parse(path.read_text(encoding="utf-8"))))
    docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
    constants = (
        node for node in nodes if isinstance(node, ast.Constant) and node not in docstrings
    )
    return [node.value for node in constants if isinstance(node.value, str)]


def test_generic_code_names_no_tool():
    names = {
        name
        for each in channels.registry.channels()
        if each.name
        for tool in each.tools
        for name in tool.names.split()
    }
    names -= {"n", "bundle", "go"}  # These are also ordinary words.
    pattern = re.compile(rf"(?<![\w.-])({'|'.join(map(re.escape, names))})(?![\w@-])")
    # These show examples, try out real tools, know token formats, or find shells and scripts.
    exempt = re.compile(r"demo|previews|doctor|redact|shims/systems|agent_tree|command/steps")
    found = {
        (path.relative_to(PACKAGE).as_posix(), match[0])
        for path in PACKAGE.rglob("*.py")
        if path.parent.name != "ecosystems" and path.stem not in ("common", "readers", "registry")
        if not exempt.search(path.relative_to(PACKAGE).as_posix())
        for text in strings_in(path)
        for match in pattern.finditer(text)
    }
    texts = json.loads((PACKAGE / "locales" / "hints.json").read_bytes())
    assert (
        found | {(key, text["en"]) for key, text in texts.items() if pattern.search(text["en"])}
        == set()
    )


def test_no_name_belongs_to_two_tools_or_two_upstreams():
    every = list(channels.registry.channels())
    names = [
        n for each in every for tool in each.tools for n in f"{tool.names} {tool.aliases}".split()
    ]
    keys = [upstream.key for each in every for upstream in each.upstreams]
    assert (len(names), len(keys)) == (len(set(names)), len(set(keys)))
    assert all(re.fullmatch("[a-z0-9]+", key) for key in keys)


def test_the_catalogue_uses_https():
    assert all(
        m.startswith("https://") for each in channels.upstreams().values() for m in each.mirrors
    )


def test_each_text_of_the_tools_is_used_and_each_that_is_used_exists():
    folders = (PACKAGE / "ecosystems", PACKAGE / "channels")
    strings = {text for each in folders for path in each.glob("*.py") for text in strings_in(path)}
    listed = json.loads((PACKAGE / "locales" / "tools.json").read_bytes())
    assert {text for text in strings if text.startswith("tools.")} == {f"tools.{k}" for k in listed}


def test_a_verdict_loads_nothing_slow():
    code = """import sys, stallguard
before = set(sys.modules)
from stallguard.channels import identify
identify(["git", "clone", "https://a.test/b"])
early = set(sys.modules)
identify(["no-such-tool"])
print("stallguard.ecosystems.npm" in early, *set(sys.modules) - before)"""
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert loaded[0] == "False"
    slow = {"dataclasses", "pathlib", "shutil", "ipaddress", "urllib", "tree_sitter", "psutil"}
    assert slow.isdisjoint(name.partition(".")[0] for name in loaded)


def test_no_file_spells_out_the_host_of_a_default_index():
    root = PACKAGE.parent
    files = [*PACKAGE.rglob("*.py"), *PACKAGE.rglob("*.json"), *root.glob("docs/**/*.md")]
    hosts = (PYPI, PYPI_FILES, NPM, CONDA, DEBIAN)
    assert [(f.name, h) for f in files for h in hosts if h in f.read_text(encoding="utf-8")] == []


@pytest.mark.parametrize(
    ("key", "host"),
    [
        ("pip", PYPI),
        pytest.param("npm", NPM, marks=needs("npm")),
        pytest.param("conda", CONDA, marks=needs("micromamba")),
    ],
)
def test_a_default_index_is_learned_from_its_tool_whatever_the_settings_say(key, host):
    names = ("PIP_INDEX_URL", "npm_config_registry", "CONDA_CHANNEL_ALIAS", "MAMBA_CHANNEL_ALIAS")
    env = {**os.environ, **dict.fromkeys(names, "https://corp.test")}
    code = f"from stallguard.channels import upstreams; print(upstreams()[{key!r}].public[0])"
    assert f"//{host}" in subprocess.check_output([sys.executable, "-c", code], env=env, text=True)


def test_windows_package_managers_are_not_guarded():
    assert classify("winget install Git.Git; scoop install jq", shell="powershell") == []


def test_if_pip_moves_its_record_only_the_default_index_is_unknown():
    code = """from stallguard import config, mirrors
from stallguard.ecosystems import indexes
indexes._PIPS_RECORD = "moved.py"
print(*indexes.PYPI.public, *indexes.PYPI.file_hosts)
source = mirrors.Source("pip", indexes.PYPI.mirrors[:1])
print(*(mirror.name for mirror in mirrors.candidates(source, config.parse({}))))"""
    hosts, offered = subprocess.check_output([sys.executable, "-c", code], text=True).splitlines()
    assert (PYPI in hosts, "aliyun" in offered) == (False, True)
