"""No mirror learns anything private, and a mirror stands in only for what it mirrors."""

import os
import sys
import venv
from pathlib import Path

import pytest

from stallguard import classify
from stallguard.channels.spec import SHIM_MARKER
from stallguard.mirrors import candidates, find_sources, switch
from stallguard.stall import Invocation
from tests.guard.default_hosts import HUB, NPM, PYPI
from tests.guard.internet import Site
from tests.guard.registries import Blocked, suggestions
from tests.guard.test_hints import DEFAULTS, ENV, hint, offers_mirror
from tests.guard.tools import linux_only, needs

pytestmark = linux_only

CORP = "https://corp.test/x"
RELEASE = "https://github.com/a/b/releases/download/1/c"
TORCH = "https://download.pytorch.org/whl/cu126"


@pytest.fixture
def net(tmp_path):
    with Blocked(tmp_path) as blocked:
        del blocked.variables["PIP_CONFIG_FILE"]
        yield blocked


def case(line, name, text, slow=False):
    marks = [needs(line.split()[0]), *([pytest.mark.slow] if slow else [])]
    return pytest.param(line, name, text, id=f"{line}, {name}, {text[:20]}", marks=marks)


@pytest.mark.parametrize(
    ("line", "name", "text"),
    [
        case("pip install a", "~/.pip/pip.conf", f"[install]\nextra_index_url =\n    {CORP}\n"),
        case("pip install a", "~/.config/pip/pip.conf", "[global]\nclient-cert = a.pem"),
        case("pip install a", "~/.pip/pip.conf", "[install]\nconstraint = private.txt"),
        case("uv sync", "pyproject.toml", f'[[tool.uv.index]]\nname = "a"\nurl = "{CORP}"'),
        case("uv pip install a", "uv.toml", f'pip.index-url = "{CORP}"'),
        case("uv pip install --config-file c a", "c", f'index = [{{url = "{CORP}"}}]'),
        case("npm ci", "~/.npmrc", f"//{NPM}/:_authToken=abc"),
        case("npm ci --userconfig rc", "rc", f"registry={CORP}"),
        case("npm --prefix web ci", "web/.npmrc", f"registry={CORP}"),
        case("npx -y a", ".npmrc", f"registry={CORP}"),
        case("npm i @corp/a", "~/.npmrc", f"@corp:registry={CORP}"),
        case("pnpm install", "pnpm-workspace.yaml", f"registry: {CORP}", slow=True),
        case("yarn", ".yarnrc", f'registry "{CORP}"'),
        case("yarn", ".npmrc", f"//{NPM}/:_authToken=abc"),
        case("go mod tidy", "~/.config/go/env", f"GOPROXY={CORP},direct\n"),
        case("go mod tidy", "~/.netrc", "machine proxy.golang.org login a password b"),
        case("micromamba install a", "~/.condarc", f"channels:\n  - {CORP}\n"),
        case("micromamba install -c conda-forge a", "~/.mambarc", f"channel_alias: {CORP}\n"),
        case("conda install a", "~/.condarc", f"default_channels:\n  - {CORP}\n", slow=True),
        case("gem install a", "~/.gemrc", f":sources:\n- {CORP}\n", slow=True),
        case(
            "dotnet restore",
            "nuget.config",
            f'<configuration><packageSources><add key="a" value="{CORP}"/>'
            "</packageSources></configuration>",
            slow=True,
        ),
    ],
)
def test_the_tool_reports_a_private_source_or_a_login(net, line, name, text):
    net.write({"package.json": {}, "web/package.json": {}, name: ""})
    net.write({"private.txt": f"-f {CORP}"})
    assert offers_mirror(net.hint(line))
    net.write({name: text})
    assert not offers_mirror(net.hint(line))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    ("line", "name", "text"),
    [
        ("pip install a", "~/.config/pip/pip.conf", "[global]\r\nindex-url = {}\r\n"),
        ("pip install a", "~/.pip/pip.conf", "[install]\nextra_index_url =\n    {}\n"),
        ("pip install -r a.txt", "b.txt", "-i {}\na"),
        ("pip install -r a.txt", "b.txt", "--extra-index-url={}\na"),
        ("pip install -r a.txt", "b.txt", "--extra-index \\\n  {}\na"),
        ("PIP_CONSTRAINT=b.txt pip install a", "b.txt", "--extra-index-url {}"),
        ("pipx install a", "~/.config/uv/uv.toml", '[[index]]\nurl = "{}"'),
        ("uv sync", "pyproject.toml", '[[tool.uv.index]]\nname = "a"\nurl = "{}"'),
        ("uv sync", "uv.toml", 'index = [\n  {{ url = "{}" }},\n]'),
        ("poetry install", "pyproject.toml", '[[tool.poetry.source]]\nurl = "{}"'),
        ("pdm install", "pyproject.toml", '[[tool.pdm.source]]\nurl = "{}"'),
        ("pipenv install", "Pipfile", '[[source]]\nurl = "{}"'),
        ("npm ci", ".npmrc", "registry={}"),
        ("npm --prefix web ci", "web/.npmrc", "registry={}"),
        ("npm i @corp/a", "~/.npmrc", "@corp:registry={}"),
        ("yarn", ".yarnrc", 'registry "{}"'),
        ("yarn", ".yarnrc.yml", 'npmRegistryServer: "{}"'),
        ("yarn add @corp/a", ".yarnrc.yml", 'npmScopes:\n  corp:\n    npmRegistryServer: "{}"'),
        ("bun install", "bunfig.toml", '[install]\nregistry = "{}"'),
        ("bun add --config=b.toml a", "b.toml", '[install]\nregistry = "{}"'),
        ("docker --config d pull ghcr.io/a/b", "d/config.json", '{{"auths": {{"ghcr.io": {{}}}}}}'),
        ("bun add @corp/a", "bunfig.toml", '[install.scopes]\ncorp = "{}"'),
        (
            "cargo fetch",
            ".cargo/config.toml",
            '[source.crates-io]\nreplace-with = "a"\n[source.a]\nregistry = "sparse+{}"',
        ),
        ("go mod tidy", "~/.config/go/env", "GOPROXY={},direct"),
        ("conda install a", "~/.condarc", "channels:\n  - {}\n"),
        ("conda env create", "environment.yml", "channels:\n  - {}\n"),
        ("mvn dependency:resolve", "~/.m2/settings.xml", "<mirror>\n<url>{}</url>\n</mirror>"),
        ("mvn -s s.xml package", "s.xml", "<repository><url>{}</url></repository>"),
        ("gradle build", "build.gradle.kts", 'repositories {{ maven("{}") }}'),
        ("bundle install", "Gemfile", "source '{}'"),
        ("composer install", "composer.json", '{{"repositories": [{{"url": "{}"}}]}}'),
    ],
)
def test_where_no_tool_can_be_asked_its_files_are_read(line, name, text, encoding):
    Path("a.txt").write_text("-r b.txt")
    if not offers_mirror(hint(line)):
        pytest.skip("this machine has a source of its own for the tool")
    path = Path(name).expanduser()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.format(CORP).encode(encoding))
    assert not offers_mirror(hint(line))


@pytest.mark.parametrize(
    ("name", "line"), [("PIP_EXTRA_INDEX_URL", "pipenv install a"), ("PDM_PYPI_A_URL", "pdm add a")]
)
def test_a_private_index_in_a_variable_keeps_project_tools_from_a_mirror(name, line):
    assert offers_mirror(hint(line))
    assert not offers_mirror(hint(f"{name}={CORP} {line}"))


@needs("npm")
def test_where_a_package_is_published_is_not_its_source(net):
    net.write({"package.json": {"publishConfig": {"registry": CORP}}})
    assert offers_mirror(net.hint("npm install"))


def test_a_lock_file_does_not_move_a_private_registry_to_a_public_mirror():
    lock = '{"resolved": "https://registry.npm.taobao.org/a/download/a-1.tgz?cache=0"}'
    Path("package-lock.json").write_text(lock)
    Path(".npmrc").write_text(f"registry={CORP}")
    (step,) = classify("npm ci")
    locked = find_sources(Invocation(step, "npm ci", env=ENV))[0]
    found = switch(step, locked, candidates(locked, DEFAULTS)[0])
    assert (found.argv, found.env) == (step.argv, {})
    assert found.edit.swaps == {"https://registry.npm.taobao.org": "https://registry.npmmirror.com"}


def test_a_release_file_in_a_lock_file_is_not_a_registry():
    Path("package-lock.json").write_text(f'{{"resolved": "{RELEASE}.tgz"}}')
    assert f"({NPM})" in hint("npm ci")


@needs("uv")
def test_asking_uv_runs_nothing(net):
    net.write({"pyproject.toml": '[project]\nname = "a"\nversion = "1"', "r.txt": ""})
    before = sorted(net.folder.rglob("*"))
    verbs = """sync, add b, lock, run touch b, venv, build, remove b, export, tree, tool install b,
        tool upgrade b, tool run b, pip install -t c b, pip sync r.txt, pip compile -o c r.txt"""
    for line in ("uvx b", *(f"uv {verb.strip()}" for verb in verbs.split(","))):
        assert offers_mirror(net.hint(line)), line
    assert sorted(net.folder.rglob("*")) == before


def test_behind_a_shim_the_real_tool_is_asked(net):
    """pip reads pip.conf from its own virtualenv, which only that pip knows of."""
    venv.create("env", symlinks=True)
    packages = next(path for path in sys.path if Path(path, "pip").is_dir())
    pip = f"""#!{net.folder}/env/bin/python
import sys; sys.path.append({packages!r})
from pip._internal.cli.main import main; main()"""
    net.write({"env/bin/pip": pip, f"shims/{SHIM_MARKER}": "", "shims/pip": "#!/bin/sh\n"})
    for program in ("env/bin/pip", "shims/pip"):
        Path(program).chmod(0o755)
    net.variables["PATH"] = os.pathsep.join(map(os.path.abspath, ("shims", "env/bin")))
    assert offers_mirror(net.hint("pip install a"))
    net.write({"env/pip.conf": f"[global]\nindex-url = {CORP}"})
    assert "(corp.test)" in (text := net.hint("pip install a"))
    assert not offers_mirror(text)


@pytest.mark.parametrize(
    "line",
    [
        pytest.param(line, marks=needs(line.split()[0]))
        for line in (
            "pip install --target lib sample",
            "uv pip install --target lib sample",
            "go mod download example.test/sample@v1.0.0",
        )
    ],
)
def test_a_login_that_was_missed_is_not_sent_to_the_mirror(net, line):
    net.write({"~/.netrc": "machine other.test login a password b"})
    hint = net.hint(line)
    logins = ("default", "machine goproxy.cn")
    net.write({"~/.netrc": "".join(f"{each} login me password hunter2\n" for each in logins[::-1])})
    net.paste(hint)
    assert net.mirror_requests()
    assert not [request for request in net.mirror_requests() if "Authorization" in request[2]]


@needs("npm")
def test_scopes_and_other_settings_stay_in_force(net):
    net.hosts["corp.test"] = corp = Site({"/x/": "/npm/"})
    corp.files |= {"/npm/@corp%2fa": corp.files["/npm/sample"]}
    rc = f"@corp:registry={CORP}/\n//corp.test/x/:_authToken=hunter2\nignore-scripts=true"
    manifest = {"dependencies": {"@corp/a": "1", "sample": "1"}, "scripts": {"prepare": "exit 1"}}
    net.write({".npmrc": rc, "package.json": manifest})
    net.paste(net.hint("npm install"))
    assert "hunter2" in str(corp.requests)
    assert "sample" in str(net.mirror_requests())
    assert not any(word in str(net.mirror_requests()) for word in ("corp", "hunter2"))


OWN = {"mirrors": {"pip": ["https://own.test/simple"]}}


@pytest.mark.parametrize(
    ("line", "settings", "expected"),
    [
        ("pip install a", OWN, "https://own.test/simple"),
        ("pip install a -i https://mirrors.bfsu.edu.cn/pypi/web/simple", OWN, "own.test"),
        (f"pip install a -i {TORCH}", OWN, None),
        (f"pip install a -i {CORP}", OWN, None),
        (f"pip install a --extra-index-url {CORP}", OWN, None),
        ("npm ci", OWN, None),
        ("npm ci", {**OWN, "builtinMirrors": True}, "registry.npmmirror.com"),
        ("git clone https://corp.test/a.git", {"mirrors": {"git": "https://own.test"}}, None),
        ("curl -O https://corp.test/a.zip", {"mirrors": {"http": "https://own.test"}}, None),
        (f"pip install a -i {TORCH}", {"mirrors": {"torch": "https://own.test/t"}}, "/t/cu126"),
        (
            f"pip install a -i {CORP}/",
            {"mirrors": {CORP: "https://b.test/y"}},
            "-i https://b.test/y/",
        ),
        (f"pip install a -i {CORP}2", {"mirrors": {CORP: "https://b.test/y"}}, None),
        (
            f"curl -O {CORP}/a/b.zip",
            {"mirrors": {CORP: "https://b.test"}},
            "https://b.test/a/b.zip",
        ),
        (f"curl -O {CORP}/../b.zip", {"mirrors": {CORP: "https://b.test"}}, None),
        ("pip install a -i https://me:pw@corp.test/x", {"mirrors": {CORP: "https://b.test"}}, None),
        (f"pip install torch --extra-index-url {TORCH}", {}, "pytorch-wheels/cu126"),
        (f"pip install a -i https://{PYPI}.corp.test/simple", {}, None),
        (f"pip install a -i https://{PYPI}:8443/simple", {}, None),
        (f"pip install a -i HTTPS://{PYPI.upper()}/simple/", {}, "tuna"),
        (f"wget https://{HUB}/a/b/resolve/main/c", {}, "hf-mirror.com/a/b/resolve/main/c"),
        ("wget https://nodejs.org/dist/v20.0.0/a.tar.gz", {}, "binaries/node/v20.0.0/a.tar.gz"),
        ("docker pull gcr.io/a/b", {}, "m.daocloud.io/gcr.io/a/b"),
        ("pip install a -i https://mirrors.tuna.tsinghua.edu.cn/pypi/web/simple", {}, "aliyun"),
        ("pip install a --extra-index-url https://pypi.nvidia.com", {}, "tuna"),
        (f"pip install torch --no-index -f {TORCH}/all.html", {}, "pytorch-wheels/cu126/all.html"),
        (f"curl -O https://gh-proxy.com/{RELEASE}", {}, f"-O https://ghfast.top/{RELEASE}"),
        ("corepack install", {}, "COREPACK_NPM_REGISTRY="),
        ("uv pip install torch --torch-backend cu126", {}, "pytorch-wheels/cu126`"),
        (f"pip install a --index https://{PYPI}/simple --proxy http://a.test", {}, "a --proxy"),
        ("pip install a -c https://raw.githubusercontent.com/a/b/c/d.txt", {}, "tuna"),
        (f"wget 'https://{HUB}/a/b/resolve/main/c?download=true'", {}, "hf-mirror.com"),
        ("docker-compose pull web", {}, None),
        ("pdm python install 3.13", {}, None),
        ("bun upgrade", {}, None),
        ("brew tap a/b", {}, None),
        ("pnpm env use -g 20", {}, "node-mirror:release=https://cdn.npmmirror.com/binaries/node/"),
        ("uv python install 3.13", {}, "UV_PYTHON_INSTALL_MIRROR="),
        ("pyenv install 3.13", {}, "PYTHON_BUILD_MIRROR_URL="),
        ("ollama pull a", {}, None),
    ],
)
def test_which_mirror_stands_in(line, settings, expected):
    text = hint(line, settings)
    assert offers_mirror(text) == bool(expected)
    assert (expected or "") in text.partition("\nCommand")[0]
    assert expected or not suggestions(text)
