"""Suggestion 1 is pasted into a shell, with the real tool at its default settings."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from stallguard import Guard
from stallguard.channels import identify
from stallguard.stall import Relative
from tests.guard.agents import Agent
from tests.guard.default_hosts import DEBIAN, HUB, NPM, PYPI
from tests.guard.formats import NODE, WHEEL, further_files, marshalled_gem_spec, sha256
from tests.guard.internet import no_network
from tests.guard.packages import PAYLOAD, every_file, npm_files, zipped
from tests.guard.registries import Blocked, suggestions
from tests.guard.tools import PROJECT, linux_only, needs

pytestmark = linux_only

RELEASE = f"https://github.com/a/b/releases/download/v1/{WHEEL}"
TORCH = "https://download.pytorch.org/whl/cu126"
BFSU = "https://mirrors.bfsu.edu.cn/pypi/web/simple"
PYPROJECT = {
    "pyproject.toml": '[project]\nname = "app"\nversion = "1"\nrequires-python = ">=3.10"\n'
    'dependencies = ["sample"]\n[tool.poetry]\npackage-mode = false\n'
}
PACKAGE = {"package.json": {"dependencies": {"sample": "1.0.0"}}}
CRATE = {name: PROJECT[name] for name in ("Cargo.toml", "src/lib.rs")}
CSPROJ = """<Project Sdk="Microsoft.NET.Sdk"><PropertyGroup><NuGetAudit>false</NuGetAudit>
<TargetFramework>net$(BundledNETCoreAppTargetFrameworkVersion)</TargetFramework></PropertyGroup>
<ItemGroup><PackageReference Include="sample" Version="1.0.0"/></ItemGroup></Project>"""
POWERSHELL = ("pwsh", "-NoProfile", "-Command")
PIP = "pip install --target lib"


def case(line, files=(), slow=False):
    marks = [needs(line.split()[0]), *([pytest.mark.slow] if slow else [])]
    return pytest.param(line, dict(files), id=line, marks=marks)


@pytest.fixture
def net(tmp_path):
    with Blocked(tmp_path) as blocked:
        yield blocked


@pytest.mark.parametrize(
    ("line", "files"),
    [
        case(f"{PIP} sample"),
        case(f"{PIP} sample -i {TORCH}"),
        case(f"{PIP} -r r.txt", {"r.txt": f"-i {BFSU}\nsample\n"}),
        case(f"{PIP} sample --extra-index-url {BFSU}", slow=True),
        case(f"{PIP} {RELEASE}", slow=True),
        case("uv pip install --target lib sample"),
        case(f"uv pip install --target lib sample --index-url {TORCH}"),
        case("uv pip install --target lib -r r.txt", {"r.txt": f"-i {BFSU}\nsample\n"}),
        case("uv sync", PYPROJECT),
        case("uv run python -c 'import sample'", PYPROJECT),
        case("pipx install sample", slow=True),
        case("pdm install --no-self", PYPROJECT, slow=True),
        case("poetry install", PYPROJECT, slow=True),
        case("pipenv install sample", slow=True),
        case("npm install", PACKAGE),
        case("pnpm install", PACKAGE, slow=True),
        case("yarn", PACKAGE, slow=True),
        case("bun install", PACKAGE),
        case("cargo build", CRATE),
        case("go mod download example.test/sample@v1.0.0"),
        case("hf download a/b file.bin --local-dir model", slow=True),
        case("micromamba create -y -p ./env -c conda-forge sample"),
        case("micromamba create -y -p ./env conda-forge::sample"),
        case("conda create -y -p ./env -c conda-forge sample", slow=True),
        case(
            "conda env create -p ./env",
            {"environment.yml": "channels:\n  - conda-forge\ndependencies:\n  - sample\n"},
            slow=True,
        ),
        case(
            "bundle install",
            {
                "Gemfile": "source 'https://rubygems.org'\ngem 'sample'\n",
                ".bundle/config": "---\nBUNDLE_PATH: vendor\n",
            },
            slow=True,
        ),
        case("composer require a/sample", {"composer.json": {}}, slow=True),
        case("composer global require a/sample", slow=True),
        case("dotnet restore", {"app.csproj": CSPROJ}, slow=True),
        case(f"fnm install {NODE}", slow=True),
        case(f"curl -fLO https://{HUB}/a/b/resolve/main/file.bin"),
        case("wget https://github.com/a/b/releases/download/v1/file.bin"),
        case("aria2c https://github.com/a/b/releases/download/v1/file.bin", slow=True),
    ],
)
def test_the_first_suggestion_does_the_job(net, line, files):
    net.write(files)
    net.paste(hint := net.hint(line))
    assert net.has_payload()
    asked = [host for host, site in net.hosts.items() if site.mode != "ok" and site.requests]
    assert not asked or "--retry-mirrors" in hint  # Only a retry tries the source first.


@pytest.mark.slow
@needs("gem")
def test_gem(net):
    gem = Path("sample.gem")
    gem.write_bytes(further_files()["/gems/gems/sample-1.0.0.gem"])
    spec = {"/gems/quick/Marshal.4.8/sample-1.0.0.gemspec.rz": marshalled_gem_spec(gem)}
    gem.unlink()
    net.hosts["gems.ruby-china.com"].files |= spec
    net.paste(net.hint("gem install --user-install --no-document sample"))
    assert net.has_payload()


@pytest.fixture
def plain_mirror(serve):
    """For tools that cannot be told to trust the rig's certificates."""
    mirror = serve()
    mirror.files |= further_files()
    return mirror


@pytest.mark.slow
@needs("dart")
def test_dart(net, plain_mirror):
    net.write({"pubspec.yaml": "name: a\nenvironment: {sdk: ^3.0.0}\ndependencies: {sample: any}"})
    net.variables["no_proxy"] = "127.0.0.1"
    net.paste(net.hint("dart pub get", settings={"mirrors": {"pub": f"{plain_mirror.url}/pub"}}))
    assert net.has_payload()


@pytest.mark.slow
@no_network
@pytest.mark.parametrize(
    ("line", "files"),
    [
        case(
            "mvn -B validate",
            {
                "pom.xml": "<project><modelVersion>4.0.0</modelVersion><artifactId>app</artifactId>"
                "<parent><groupId>a</groupId><artifactId>sample</artifactId><version>1</version>"
                "</parent></project>"
            },
        ),
        case(
            "gradle --no-daemon dependencies",
            {
                "build.gradle": "plugins { id 'java' }\nrepositories { mavenCentral() }\n"
                "dependencies { implementation 'a:sample:1' }"
            },
        ),
    ],
)
@pytest.mark.parametrize("shell", ["posix", pytest.param("powershell", marks=needs("pwsh"))])
def test_java(net, plain_mirror, line, files, shell):
    if shell == "powershell" and line.startswith("gradle"):
        pytest.skip("Gradle is slow to start, and its temporary file is written as Maven's is")
    net.write(files)
    hint = net.hint(line, shell, {"mirrors": {"maven": f"{plain_mirror.url}/maven"}})
    output = net.paste(hint, POWERSHELL) if shell == "powershell" else net.paste(hint)
    assert "FAILED" not in output
    assert any(url.endswith("sample-1.pom") for _, url, _ in plain_mirror.requests)


@pytest.mark.slow
@needs("dnf")
def test_dnf(net):
    repo = "[epel]\n#baseurl=https://download.example/pub/epel/9/\nmetalink=https://nodejs.org/list"
    net.write({"repos/epel.repo": repo})
    primary = b'<metadata xmlns="http://linux.duke.edu/metadata/common" packages="0"/>'
    repomd = f"""<repomd xmlns="http://linux.duke.edu/metadata/repo"><data type="primary">
        <checksum type="sha256">{sha256(primary)}</checksum><location href="primary.xml"/>
        </data></repomd>"""
    files = {"/epel/9/repodata/repomd.xml": repomd.encode(), "/epel/9/primary.xml": primary}
    net.hosts["mirrors.aliyun.com"].files |= files
    options = f"--setopt=reposdir={net.folder}/repos --setopt=sslcacert=$SSL_CERT_FILE"
    line = f"dnf makecache --releasever 9 --installroot {net.folder}/root {options}"
    assert "Metadata cache created" in net.paste(net.hint(line))


@pytest.mark.slow
@needs("apt-get")
@pytest.mark.parametrize("line", ["apt-get download sample", "apt-get update"])
def test_apt(net, line):
    listing = f"""Package: sample\nVersion: 1\nArchitecture: all\nFilename: pool/sample.deb
Size: {len(PAYLOAD)}\nSHA256: {sha256(PAYLOAD)}\n"""
    files = {"/deb/dists/x/main/binary-all/Packages": listing.encode()}
    net.hosts["mirrors.tuna.tsinghua.edu.cn"].files |= files | {"/deb/pool/sample.deb": PAYLOAD}
    net.write(
        {
            "etc/apt/sources.list": f"deb [trusted=yes arch=all] https://{DEBIAN}/debian x main",
            "var/lib/apt/lists/partial/.keep": "",
            "apt.conf": f"""Dir "{net.folder}"; APT::Sandbox::User "root";
                Acquire::https::CaInfo "{net.variables["SSL_CERT_FILE"]}";""",
        }
    )
    net.variables["APT_CONFIG"] = str(net.folder / "apt.conf")
    net.paste(net.hint(line))
    if line.endswith("update"):  # The next command knows the package, and nothing of the mirror.
        address = net.run("apt-get download --print-uris sample")
        assert address.startswith(f"'https://{DEBIAN}/debian/pool/sample.deb'")
    else:
        assert net.has_payload()


@needs("uv")
@pytest.mark.parametrize("line", ["uv sync --frozen", "uv run --locked python -c 'import sample'"])
def test_a_frozen_uv_lock_is_installed_and_left_as_it_is(net, line):
    net.write(PYPROJECT)
    net.hosts[PYPI].mode = "ok"
    net.run("uv lock --no-cache")
    net.hosts[PYPI].mode, lock = "reset", Path("uv.lock").read_text()
    net.paste(net.hint(line))
    assert net.has_payload()
    assert Path("uv.lock").read_text() == lock


@pytest.mark.parametrize(
    ("line", "dead"),
    [
        ("npm ci", "https://registry.npm.taobao.org"),
        pytest.param(
            "npm ci", "https://mirrors.huaweicloud.com/repository/npm", marks=pytest.mark.slow
        ),
        pytest.param(
            "yarn", "https://registry.yarnpkg.com", marks=[needs("yarn"), pytest.mark.slow]
        ),
    ],
)
@needs("npm")
def test_a_lock_file_that_names_a_dead_host(net, line, dead):
    dist = json.loads(every_file()["/npm/sample"])["versions"]["1.0.0"]["dist"]
    entry = {"version": "1.0.0", "integrity": dist["integrity"]}
    entry["resolved"] = f"{dead}/sample/-/sample-1.0.0.tgz"
    packages = {"": PACKAGE["package.json"], "node_modules/sample": entry}
    locks = {
        "package-lock.json": json.dumps({"lockfileVersion": 3, "packages": packages}, indent=2),
        "yarn.lock": "sample@1.0.0:\n" + "".join(f'  {k} "{v}"\n' for k, v in entry.items()),
    }
    name = "yarn.lock" if line == "yarn" else "package-lock.json"
    net.write(PACKAGE | {name: locks[name]})
    hint = net.hint(line)
    assert dead.split("/")[2] in hint.splitlines()[0]
    net.paste(hint)
    assert net.has_payload()
    assert Path(name).read_text() == locks[name]


@pytest.mark.slow
@needs("pwsh")
@pytest.mark.parametrize(
    ("line", "files"),
    [
        case(f"{PIP} 'sample>=1'"),
        case("npm install", PACKAGE),
        case("cargo build", CRATE),
        case("go mod download example.test/sample@v1.0.0"),
        case("git clone https://github.com/a/repo.git"),
    ],
)
def test_in_powershell(net, line, files):
    net.write(files)
    net.paste(net.hint(line, "powershell"), POWERSHELL)
    assert net.has_payload()


NODE_DIST = "cdn.npmmirror.com/binaries/node/"
REGISTRY = "registry.npmmirror.com/"


@pytest.mark.slow
@no_network
@needs("binary-installers")
@pytest.mark.parametrize(
    ("line", "asked"),
    [
        ("uv python install 3.9", "cdn.npmmirror.com/binaries/python-build-standalone/2"),
        ("uv venv -p 3.8.2", "cdn.npmmirror.com/binaries/python-build-standalone/2"),
        ("uvx sample", "pypi.tuna.tsinghua.edu.cn/simple/sample/"),
        ("pyenv install 3.9.1", "cdn.npmmirror.com/binaries/python/3.9.1/"),
        ("rustup toolchain install 1.70.0 --no-self-update", "rsproxy.cn/dist/channel-rust-1.70.0"),
        ("npx -y sample", f"{REGISTRY}sample"),
        ("pnpm dlx sample", f"{REGISTRY}sample"),
        ("bunx -p sample sample", f"{REGISTRY}sample"),
        ("MODULES/.bin/yarn add sample", f"{REGISTRY}sample"),
        ("MODULES/.bin/corepack prepare pnpm@9.0.0", f"{REGISTRY}pnpm"),
        ("pnpm env use -g 20", NODE_DIST),
        ("MODULES/.bin/n install 20", NODE_DIST),
        ("MODULES/.bin/node-gyp install 18.0.0", f"{NODE_DIST}v18.0.0/"),
        ("MODULES/.bin/cypress install", "cdn.npmmirror.com/binaries/cypress/14"),
        ("podman --root store --storage-driver vfs pull ghcr.io/a/b", "m.daocloud.io/v2/"),
    ],
)
def test_the_first_suggestion_asks_the_mirror(net, line, asked):
    """For tools whose downloads the rig does not have."""
    line = line.replace("MODULES", installed_modules())
    if not shutil.which(line.split()[0]):
        pytest.skip(f"needs {line.split()[0]}")
    net.write({"package.json": {}, ".yarnrc.yml": f"httpsProxy: {net.url}"})
    homes = ("PYENV_ROOT", "RUSTUP_HOME", "PNPM_HOME", "N_PREFIX")
    net.variables |= dict.fromkeys(homes, net.variables["HOME"])
    net.variables["PYTHON_BUILD_HTTP_CLIENT"] = "curl"
    net.variables["PATH"] += f":{net.variables['HOME']}"
    net.attempt(net.hint(line))
    assert any(asked in url for url in net.asked())


@pytest.mark.slow
@no_network
@needs("binary-installers")
@pytest.mark.parametrize(
    ("package", "script", "asked"),
    [
        ("@prisma/engines", "scripts/postinstall.js", "cdn.npmmirror.com/binaries/prisma/"),
        ("chromedriver", "install.js", "cdn.npmmirror.com/binaries/chrome-for-testing/"),
        ("cypress", "index.js --exec install", "cdn.npmmirror.com/binaries/cypress/"),
        ("native", "MODULES/.bin/prebuild-install", "/https://github.com/a/b/releases/download/v1"),
    ],
)
def test_an_install_scripts_variables_reach_the_mirror(net, package, script, asked):
    modules, folder = installed_modules(), Path("node_modules", package)
    if package == "native":
        manifest = {"name": package, "version": "1.0.0", "repository": "https://github.com/a/b.git"}
        net.write({f"{folder}/package.json": manifest})
    else:
        shutil.copytree(f"{modules}/{package}", folder)
    net.variables |= {"NODE_PATH": modules, "npm_package_name": package}
    net.variables["npm_config_https_proxy"] = net.url
    argv = ["node", *script.replace("MODULES", modules).split()]
    hint = net.hint("npm ci", inner=Relative(identify(argv), folder, net.variables))
    assignments = suggestions(hint)[0].removesuffix("npm ci")
    net.attempt(f"1. cd {folder} && {assignments} {' '.join(argv)}")
    assert any(asked in url for url in net.asked())


def installed_modules():
    return subprocess.check_output(["binary-installers"], text=True).strip()


# The rest stall for real, so that the guard has to find the process and its source.


@needs("git")
def test_a_git_requirement_gets_a_mirror_of_github(net):
    net.hosts["github.com"].mode = "hang"
    net.write({"r.txt": "git+https://github.com/a/repo.git#egg=fromgit"})
    hint = net.guarded(f"{PIP} -r r.txt").hint
    assert "pip install (github.com)" in hint
    assert "Successfully installed fromgit" in net.paste(hint)


@pytest.mark.parametrize(
    ("dead", "other"), [(PYPI, "download.pytorch.org"), ("download.pytorch.org", PYPI)]
)
@needs("uv")
def test_of_two_indexes_the_one_that_stalled_is_switched(net, dead, other):
    net.hosts[dead].mode, net.hosts[other].mode = "hang", "missing"
    line = f"uv pip install --target lib sample --extra-index-url {TORCH}"
    hint = net.guarded(line).hint
    assert f"({dead})" in hint
    net.paste(hint)
    assert net.has_payload()


@needs("uv")
def test_an_index_that_the_project_pins_is_switched_for_one_run(net):
    index = f'[[tool.uv.index]]\nname = "t"\nurl = "{TORCH}"\n'
    net.write({"pyproject.toml": (project := PYPROJECT["pyproject.toml"] + index)})
    net.hosts[PYPI].mode = "missing"
    net.paste(net.guarded("uv sync").hint)
    assert net.has_payload()
    assert Path("pyproject.toml").read_text() == project
    assert f'registry = "{TORCH}"' in Path("uv.lock").read_text()


@needs("uv")
def test_the_operands_that_xargs_added_are_in_the_suggestion(net):
    net.hosts[PYPI].mode = "hang"
    net.paste(net.guarded("echo sample | xargs uv pip install --target lib").hint)
    assert net.has_payload()


@needs("npm")
def test_a_projects_own_script_that_fails_is_not_blamed_on_the_network(net):
    net.write({"package.json": {"scripts": {"postinstall": "echo ran >>log; exit 3"}}})
    outcome = net.guarded("npm install --silent", {"retryMirrors": True})
    assert (outcome.returncode, outcome.hint, outcome.advice) == (3, None, ())
    assert Path("log").read_text() == "ran\n"


@needs("npm")
def test_a_missing_project_file_is_not_blamed_on_the_network(net):
    outcome = Guard().run("npm ci >/dev/null 2>&1", env=net.variables)
    assert (outcome.returncode, outcome.hint, outcome.advice) == (1, None, ())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("line", "files"),
    [
        case("composer require a/sample", {"composer.json": {}}),
        case("dotnet restore", {"app.csproj": CSPROJ}),
    ],
)
def test_a_retry_uses_the_same_form(net, line, files):
    net.write(files)
    for host in ("repo.packagist.org", "api.nuget.org"):
        net.hosts[host].mode = "hang"
    outcome = net.guarded(line, {"retryMirrors": True, "downloadSeconds": 5})
    assert outcome.returncode == 0, outcome.tool_result
    assert net.has_payload()


@needs("curl")
@pytest.mark.parametrize("way", ["run", "shims"])
def test_a_script_that_downloads_into_a_scratch_folder_is_run_again(net, way):
    url = "https://github.com/a/b/releases/download/v1/file.bin"
    script = f'set -e; t=$(mktemp -d); trap "rm -r $t" EXIT; curl -fLo $t/a {url}; cp $t/a kept'
    net.write({"setup.sh": script})
    net.hosts["github.com"].mode = "hang"
    hint = Agent(net.variables, way)("bash setup.sh; true").stderr
    net.hosts["github.com"].mode = "reset"
    net.paste(hint)
    assert Path("kept").read_bytes() == PAYLOAD


class Anything(dict):
    """The files of a host that has the same body at every path."""

    def __init__(self, body):
        super().__init__()
        self.body = body

    def __contains__(self, path):
        return True

    def __missing__(self, path):
        return self.body


@pytest.fixture
def installers(net):
    """The project has the real Electron, Playwright and Puppeteer, but none of their binaries."""
    modules = installed_modules()
    Path("node_modules/.bin").mkdir(parents=True)
    for name in ("playwright-core", "puppeteer"):
        Path(f"node_modules/{name}").symlink_to(f"{modules}/{name}")
        Path(f"node_modules/.bin/{name}").symlink_to(os.path.realpath(f"{modules}/.bin/{name}"))
    shutil.copytree(f"{modules}/electron", "node_modules/electron")
    net.write({"package.json": {"dependencies": {"electron": "*"}}})
    net.variables |= {"NODE_PATH": modules, "ELECTRON_GET_USE_PROXY": "1"}
    net.variables["GLOBAL_AGENT_HTTPS_PROXY"] = net.url
    for host in ("github.com", "cdn.playwright.dev", "storage.googleapis.com"):
        net.hosts[host].mode = "hang"


@pytest.mark.slow
@no_network
@needs("binary-installers", "npm")
@pytest.mark.usefixtures("installers")
@pytest.mark.parametrize(
    ("line", "label", "member"),
    [
        ("npm rebuild electron", "Electron, github.com", "electron"),
        ("npx playwright-core install ffmpeg", "Playwright, cdn.playwright.dev", "ffmpeg-linux"),
        ("npx puppeteer browsers install chrome", "Puppeteer, storage", "chrome-linux64/chrome"),
    ],
)
def test_a_binary_installer_gets_a_mirror_of_its_own(net, line, label, member):
    body = zipped({member: PAYLOAD})
    net.hosts["cdn.npmmirror.com"].files = Anything(body)
    checksums = Path("node_modules/electron/checksums.json")
    checksums.write_text(json.dumps(dict.fromkeys(json.loads(checksums.read_text()), sha256(body))))
    outcome = net.guarded(line)
    assert outcome.stalled, outcome.tool_result
    assert label in outcome.hint
    net.paste(outcome.hint)
    assert net.has_payload()


@needs("npm")
def test_an_install_script_that_fails_at_once_is_blamed(net):
    script = "[ -n \"$ELECTRON_MIRROR\" ] || { echo 'read ECONNRESET' >&2; exit 1; }"
    net.hosts[NPM].mode = "ok"
    net.hosts[NPM].files |= npm_files("electron", scripts={"postinstall": script})
    outcome = net.guarded("npm install electron")
    assert (outcome.returncode, outcome.stalled) == (1, False)
    assert "(Electron, github.com)" in outcome.tool_result
    net.paste(outcome.tool_result)


@pytest.mark.slow
@needs("hf")
def test_a_python_program_is_told_of_the_hubs_mirror(net):
    python = Path(shutil.which("hf")).resolve().with_name("python")
    net.hosts[HUB].mode = "hang"
    code = "import huggingface_hub\nhuggingface_hub.hf_hub_download('a/b', 'file.bin')"
    net.write({"train.py": "import weights", "weights.py": code})
    guard = Guard({"downloadSeconds": 1})
    outcome = guard.run(f"{python} train.py", env=net.variables, lang="en", timeout=14)
    assert f"(Hugging Face, {HUB})" in outcome.advice[0]
    net.paste(outcome.advice[0])
    assert net.has_payload()
