import json
import os
import re
import zlib
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stallguard import config, hints, locales
from stallguard.channels import upstreams
from stallguard.command_line import classify
from stallguard.hints import templates
from stallguard.stall import Stall
from tests.guard.test_classify import ROWS
from tests.guard.tools import needs

CLONE = "git clone https://github.com/a/b.git"
# No setting of the machine's may decide whether a source is the default one.
ENV = {"PATH": os.environ["PATH"], "PIP_CONFIG_FILE": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
DEFAULTS = config.parse({})


def hint(line, document=None, lang="en", shell="posix", env=(), **facts):
    env = {**ENV, "HOME": str(Path.home()), **dict(env)}
    stall = Stall(classify(line, shell)[0], line, 30, 41.53, shell=shell, env=env, **facts)
    return hints.advise(stall, config.parse(document or {}), lang)


def ways(text):
    return re.findall(r"(?m)^\d\. (.*)", text)


def offers_mirror(text):
    return "Switch source" in text


@needs("git")
def test_what_a_hint_says():
    text = hint(f"cd src && {CLONE}", phase="transfer")
    assert "git clone (github.com) made no progress for 30 s mid-transfer" in text
    assert "stopped after 41.5 s" in text
    assert "not the command's syntax" in text
    assert ways(text)[0].startswith(
        "git -c url.https://gh-proxy.com/https://github.com/.insteadOf="
    )
    assert f"stalling: cd src && {CLONE}\nCleanup: " in text
    assert "在建立连接时连续 30 秒没有进展" in hint(CLONE, lang="zh-CN", phase="connecting")


def test_every_labelled_download_gets_a_whole_hint_of_modest_length():
    for row in filter(lambda row: row["download"], ROWS):
        for lang in locales.LANGUAGES:
            text = hint(row["command"], lang=lang, shell=row["shell"])
            assert ways(text), row
            assert "{{" not in text
            assert "***" not in "".join(ways(text)), text
            assert (700 if lang == "en" else 300) < len(text) < 1400, text


@pytest.mark.parametrize(
    ("line", "way"),
    [
        (
            "A=1 pip install 'a>=1' *.whl b -i https://mirrors.aliyun.com/pypi/simple/",
            "A=1 pip install 'a>=1' *.whl b -i M",
        ),
        ('N=a; pip install $N "$OTHER"', 'pip install a "$OTHER" -i M'),
        ("sudo -H go get a.test/b", "sudo -H env GOPROXY=M go get a.test/b"),
        ("npx -y a --flag", "npx --registry=M -y a --flag"),
        ("uv add a", "UV_INDEX_URL=M uv add a"),
        ("gem install a -- --b", "gem install a --clear-sources --source M -- --b"),
        ("hf download a/b", "HF_ENDPOINT=M HF_HUB_DISABLE_IMPLICIT_TOKEN=1 hf download a/b"),
        ("brew install a", "HOMEBREW_BOTTLE_DOMAIN=M HOMEBREW_API_DOMAIN=M/api brew install a"),
        ("docker pull a:1", "docker pull m.test/library/a:1 && docker tag m.test/library/a:1 a:1"),
        ("uv python install 3.13", "Set uv's source to M"),
    ],
)
def test_the_way_is_the_users_own_step(line, way):
    mirrors = dict.fromkeys(config.CHANNELS, "https://m.test")
    assert ways(hint(line, {"mirrors": mirrors}))[0] == re.sub(r"\bM\b", "https://m.test", way)


def test_the_mirror_that_stalled_is_not_offered_again():
    offered = ways(hint("npm i --registry https://registry.npmmirror.com/"))
    assert len(offered) == 2
    assert not any("npmmirror" in way for way in offered)


def test_a_conda_channel_moves_from_one_mirror_to_another():
    line = "conda install a --override-channels -c https://mirrors.{}.edu.cn/anaconda/pkgs/main"
    assert ways(hint(line.format("tuna.tsinghua")))[0] == line.format("bfsu")


def test_the_mirrors_setting_replaces_the_catalogue():
    document = {"mirrors": {"pip": ["http://127.0.0.1:9/simple"]}}
    assert ways(hint("pip install a -i https://corp.test/simple", document)) == [
        "pip install a -i http://127.0.0.1:9/simple"
    ]
    assert not offers_mirror(hint("npm ci", document))


@pytest.mark.parametrize(
    "line",
    [
        "git clone https://git.corp.test/a.git",
        "git clone https://github.com.corp.test/a.git",
        "git clone https://token@github.com/a/b.git",
        "git clone git@github.com:a/b.git",
        'git clone "$REPO"',
        "git pull",
        "curl -O https://corp.test/a.zip",
        "curl https://api.github.com/user",
        "curl -H 'X-Custom: a' -LO https://github.com/a/b/releases/download/1/c",
        "pip install a -i http://127.0.0.1:3141/simple",
        "pip install a --extra-index-url https://corp.test/simple",
        'pip install a -i "$INDEX"',
        "export PIP_INDEX_URL=https://corp.test/simple; pip install a",
        "npm ci --registry https://corp.test",
        "GOPROXY=direct go get a.test/b",
        "cargo install a --registry corp",
        "conda install -c corp a",
        "docker pull corp.test/a",
        "hf download a/b --token abc",
    ],
)
def test_no_public_mirror_for_a_source_that_is_private_or_unknown(line):
    assert not offers_mirror(hint(line))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    ("line", "name", "text"),
    [
        ("pip install a", "~/.config/pip/pip.conf", "[global]\r\nindex-url = {}\r\n"),
        ("pip install a", "~/.pip/pip.conf", "[install]\nextra_index_url =\n    {}\n"),
        ("pip install -r a.txt", "b.txt", "-i {}\na"),
        ("pip install -r a.txt", "b.txt", "--extra-index-url={}\na"),
        ("uv sync", "pyproject.toml", '[[tool.uv.index]]\nname = "a"\nurl = "{}"'),
        ("uv sync", "uv.toml", 'index = [\n  {{ url = "{}" }},\n]'),
        ("poetry install", "pyproject.toml", '[[tool.poetry.source]]\nurl = "{}"'),
        ("npm ci", ".npmrc", "registry={}"),
        ("npm --prefix web ci", "web/.npmrc", "registry={}"),
        ("npm i @corp/a", "~/.npmrc", "@corp:registry={}"),
        ("yarn", ".yarnrc", 'registry "{}"'),
        ("yarn", ".yarnrc.yml", 'npmRegistryServer: "{}"'),
        (
            "cargo fetch",
            ".cargo/config.toml",
            '[source.crates-io]\nreplace-with = "a"\n[source.a]\nregistry = "sparse+{}"',
        ),
        ("go mod tidy", "~/.config/go/env", "GOPROXY={},direct"),
        ("conda install a", "~/.condarc", "channels:\n  - {}\n"),
        ("conda install a", "~/.condarc", "default_channels:\n  - {}\n"),
        ("mvn dependency:resolve", "~/.m2/settings.xml", "<mirror>\n<url>{}</url>\n</mirror>"),
        ("bundle install", "Gemfile", "source '{}'"),
        ("composer install", "composer.json", '{{"repositories": [{{"url": "{}"}}]}}'),
    ],
)
def test_a_private_source_is_found_in_the_tools_settings(line, name, text, encoding):
    Path("a.txt").write_text("-r b.txt")
    env = {"PIP_CONFIG_FILE": "", "PATH": ""}
    if not offers_mirror(hint(line, env=env)):
        pytest.skip("this machine has a source of its own for the tool")
    path = Path(name).expanduser()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.format("https://corp.test/x").encode(encoding))
    assert not offers_mirror(hint(line, env=env))


def test_a_commented_source_does_not_count():
    Path(".npmrc").write_text("# registry=https://corp.test\n; _auth=a")
    assert offers_mirror(hint("npm ci"))


def test_a_user_who_is_signed_in_is_cautioned():
    assert "only if what you need is public" in hint("hf download a/b", env={"HF_TOKEN": "abc"})


def test_a_variable_in_the_line_is_taken_from_the_process():
    (live,) = classify("curl -L https://github.com/a/b/releases/download/1/c")
    text = hint('curl -L "$URL" | sh', live=live)
    assert ways(text)[0] == f"curl -L https://gh-proxy.com/{live.url}"
    assert "never pipe a proxied script" in text
    assert "half-run script" in text


@pytest.mark.parametrize("line", ["git pull", "git fetch", "git submodule update"])
def test_after_a_pull_the_repository_is_kept(line):
    assert hint(line).splitlines()[-1].startswith("Cleanup: keep the repository")


def test_credentials_are_masked_even_where_the_command_is_cut():
    for padding in range(195, 225):
        line = f"echo {'x' * padding}; git clone https://me:hunter2hunter2@a.test/b"
        template = "".join(f"{{{{{name}}}}}" for name in config.PLACEHOLDERS["download"])
        assert "hunt" not in hint(line, {"presets": {"download": {"en": template}}})


def test_a_credential_that_the_shell_has_expanded_is_masked_and_gets_no_mirror():
    secret, document = "zq81hunter2hunter2", {"mirrors": {"http": ["https://m.test"]}}
    line, env = "curl -O https://a.test/bot$BOT_TOKEN/f", {"BOT_TOKEN": secret}
    expanded = line.replace("$BOT_TOKEN", secret)
    for text in (
        hint(line, document, env=env, live=classify(expanded)[0]),
        hint(expanded, document, env=env),  # As a shim sees it.
        hint(f"BOT_TOKEN={secret}; {line}", document),
    ):
        assert secret not in text
        assert not offers_mirror(text)


def test_a_variable_that_only_sounds_secret_hides_nothing():
    env = {"PWD": "/home/somebody/project", "POSTGRES_PASSWORD": "postgres"}
    assert "***" not in hint("cd /home/somebody/project && docker pull postgres", env=env)


def test_the_end_of_a_hint_says_that_the_command_stalled():
    """Under the shims, `2>&1 | tail -2` leaves an agent no more."""
    assert "stopped for stalling: npm ci" in hint("npm ci").splitlines()[-2]


def test_skipped_steps_are_mentioned_only_if_there_are_some():
    assert "did not run" in hint(f"{CLONE} && make")
    assert "did not run" in hint("npm ci 2>&1 | tail -5; npm test")
    assert "did not run" not in hint(CLONE) + hint(CLONE.split())


def test_the_other_causes():
    assert "network is not the cause" in hint(CLONE, cause="prompt")
    assert "below 1024 bytes/s for at least its 30 s budget" in hint(CLONE, cause="trickle")
    assert "maxSeconds limit of 90 s" in hint(CLONE, {"maxSeconds": 90}, cause="cap")
    assert "left running" in hint(CLONE, aborted=False)


def test_a_template_is_filled_once_and_the_cleanup_note_follows():
    template = "{{channel}}|{{host}}|{{target}}|{{seconds}}|{{elapsed}}|{{typo}}\r\n{{command}}"
    text = hint("curl a.test/x # {{host}}", {"presets": {"download": {"en": template}}})
    filled, _, cleanup = text.rpartition("\n")
    assert filled == "http|a.test|a.test/x|30|41.5|{{typo}}\ncurl a.test/x # {{host}}"
    assert cleanup.startswith("Cleanup: a partial file")


def test_a_default_that_the_plugin_stored_counts_as_not_set(monkeypatch):
    monkeypatch.setattr(templates, "PLUGIN_DEFAULTS", {zlib.crc32(b"stored")})
    assert hint(CLONE, {"presets": {"download": {"en": "stored"}}}) == hint(CLONE)


@given(st.lists(st.sampled_from(["{{a}}", "{{b}}", "{{ a }}", "{", "}", "\\1", "字"])), st.text())
def test_a_value_stays_text(pieces, value):
    expected = [value if piece == "{{a}}" else piece for piece in pieces]
    assert locales.fill("".join(pieces), {"a": value}) == "".join(expected)


@given(st.sampled_from(sorted(config.PLACEHOLDERS)), st.sampled_from(["en", "zh"]), st.text())
def test_any_template_has_a_preview_with_every_placeholder_filled(scene, lang, text):
    names = "".join(f"{{{{{name}}}}}" for name in config.PLACEHOLDERS[scene])
    assert "{{" not in hints.preview(scene, lang, text.replace("{", "") + names)


def test_the_hints_for_fetch_and_search():
    times = {"tool": "t", "seconds": 15, "elapsed": 16}
    target = "https://a.test/user-guide.html?token=hunter2"
    searched = hints.fetch(DEFAULTS, "en", target=target, sources=3, **times)
    assert 'A search for "user guide" took its place; results: 3.' in searched
    assert "hunter2" not in searched
    assert 'Search for "user guide"' in hints.fetch(DEFAULTS, "en", target=target, **times)
    assert "搜索“q”时 15 秒" in hints.search(DEFAULTS, "zh", query="q", **times)


@pytest.mark.parametrize(
    ("url", "query"),
    [
        ("https://a.test/docs/getting_started/index.html#top", "getting started"),
        ("https://a.test/%E4%B8%AD%E6%96%87+a/123/", "中文 a"),
        ("https://me:hunter2@a.test/?q=1", "a.test"),
    ],
)
def test_the_query_for_a_page(url, query):
    assert hints.query_for(url) == query


def test_every_message_has_both_languages_with_the_same_placeholders():
    for path in Path(locales.__file__).parent.glob("*.json"):
        for key, texts in json.loads(path.read_bytes()).items():
            names = [set(locales.PLACEHOLDER.findall(texts[lang])) for lang in locales.LANGUAGES]
            assert names[0] == names[1], (path.name, key)


def test_the_language_comes_from_the_argument_then_the_variable_then_the_locale(monkeypatch):
    monkeypatch.setenv("LC_ALL", "zh_CN.UTF-8")
    assert (locales.language(), locales.language("en-US")) == ("zh", "en")
    monkeypatch.setenv("STALLGUARD_LANG", "EN")
    assert locales.language() == "en"


def test_the_catalogue_covers_every_channel_over_https():
    assert all(url.startswith("https://") for each in upstreams().values() for url in each.mirrors)
