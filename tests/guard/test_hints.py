import json
import re
import shlex
import shutil
import tempfile
import zlib
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stallguard import config, hints, locales
from stallguard.channels import Role, identify, mirror_keys
from stallguard.command_line import classify, steps
from stallguard.hints import templates
from stallguard.mirrors.diagnosis import diagnose
from stallguard.stall import Invocation, Relative, Stall
from tests.guard.default_hosts import PYPI
from tests.guard.registries import suggestions
from tests.guard.test_classify import ROWS
from tests.guard.tools import needs

CLONE = "git clone https://github.com/a/b.git"
# Of the tools, only git can be found, so that the machine's own settings decide nothing.
GIT_ONLY = tempfile.TemporaryDirectory()
if git := shutil.which("git"):
    Path(GIT_ONLY.name, Path(git).name).symlink_to(git)
ENV = {"PATH": GIT_ONLY.name, "GIT_CONFIG_NOSYSTEM": "1"}
DEFAULTS = config.parse({})
# About 325 tokens, at an estimated 3.6 characters a token.
MAX_CHARACTERS = 1170
RETRY = "stallguard run --retry-mirrors"


def hint(line, document=None, lang="en", shell="posix", env=(), cwd=None, live=None, **facts):
    env = {**ENV, "HOME": str(Path.home()), **dict(env)}
    step = next(s for s in steps(line, shell) if s.role in (Role.DOWNLOAD, Role.BUILD))
    stall = Stall(Invocation(step, line, shell, cwd, env, live=live), 30, 41.53, **facts)
    return hints.advise(stall, config.parse(document or {}), lang)


def offers_mirror(text):
    return "Switch source" in text


@needs("git")
def test_what_a_hint_says():
    text = hint(f"cd src && {CLONE}", phase="transfer")
    assert "git clone (github.com) made no progress for 30 s mid-transfer" in text
    assert "stopped after 41.5 s" in text
    assert "not the command's syntax" in text
    assert "git -c url.https://gh-proxy.com/https://github.com/.insteadOf=" in suggestions(text)[0]
    assert f"stalling: cd src && {CLONE}\nCleanup: " in text
    assert "在建立连接时连续 30 秒没有进展" in hint(CLONE, lang="zh-CN", phase="connecting")


def test_every_labelled_download_gets_a_complete_hint_of_modest_length():
    for row in filter(lambda row: row["download"], ROWS):
        for lang in locales.LANGUAGES:
            text = hint(row["command"], lang=lang, shell=row["shell"])
            assert "{{" not in text
            assert "***" not in "".join(suggestions(text)), text
            assert len(text) < MAX_CHARACTERS, text


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (
            "A=1 pip install 'a>=1' *.whl b -i https://mirrors.aliyun.com/pypi/simple/",
            "A=1 pip install 'a>=1' *.whl b --no-input -i M/",
        ),
        ('N=a; pip install $N "$OTHER"', 'pip install a "$OTHER" --no-input -i M'),
        ("sudo -H go get a.test/b", "sudo -H env GOPROXY=M GOAUTH=off go get a.test/b"),
        ("npx -y a --flag", "npx --registry=M -y a --flag"),
        ("uv add a", "UV_INDEX_URL=M uv add a"),
        ("gem install a -- --b", "gem install a --clear-sources --source M -- --b"),
        (
            "hf download a/b",
            "HF_ENDPOINT=M HF_HUB_DISABLE_XET=1 HF_HUB_DISABLE_IMPLICIT_TOKEN=1 hf download a/b",
        ),
        (
            "brew install a",
            "HOMEBREW_NO_AUTO_UPDATE=1 HOMEBREW_BOTTLE_DOMAIN=M HOMEBREW_API_DOMAIN=M/api brew "
            "install a",
        ),
        ("docker pull a:1", "docker pull m.test/library/a:1 && docker tag m.test/library/a:1 a:1"),
        ("uv python install 3.13", "UV_PYTHON_INSTALL_MIRROR=M uv python install 3.13"),
        ("curl https://nodejs.org/dist/a | tar -xz -C 'b c'", "curl M/a | tar -xz -C 'b c'"),
        ("curl https://nodejs.org/dist/a >>~/b", "curl M/a >> ~/b"),
        ("curl https://nodejs.org/dist/a | sudo sh", "curl M/a"),
        ("x=$(curl https://nodejs.org/dist/a); tar xf b", "curl M/a"),
        ("flutter pub get", "PUB_HOSTED_URL=M flutter pub get"),
        ("nvm install 20", "NVM_NODEJS_ORG_MIRROR=M nvm install 20"),
    ],
)
def test_a_suggestion_is_the_users_own_step(line, expected):
    mirrors = dict.fromkeys(mirror_keys(), "https://m.test")
    assert suggestions(hint(line, {"mirrors": mirrors}))[0] == re.sub(
        r"\bM\b", "https://m.test", expected
    )


def test_the_mirror_that_stalled_is_not_offered_again():
    offered = suggestions(hint("npm ci --registry https://registry.npmmirror.com/"))
    assert len(offered) == 2
    assert not any("npmmirror" in each for each in offered)


def test_a_conda_channel_moves_from_one_mirror_to_another():
    line = "conda install a --override-channels -c https://mirrors.{}.edu.cn/anaconda/pkgs/main"
    assert suggestions(hint(line.format("tuna.tsinghua")))[0] == line.format("bfsu")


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
        "pip install --extra-index https://corp.test/simple a",
        "pip install -r https://corp.test/a.txt",
        "pip install -r <(cat a.txt)",
        "pip install -r /dev/stdin",
        "npm ci --reg=https://corp.test",
        "npm ci --some-new-registry=https://corp.test",
        "curl -O 'https://github.com/a/b/raw/main/c?x=GHSAT0AAAAAAB'",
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


def test_a_commented_source_does_not_count():
    Path(".npmrc").write_text("# registry=https://corp.test\n; _auth=a")
    assert offers_mirror(hint("npm ci"))


def test_a_user_who_is_signed_in_gets_a_mirror_only_without_the_token():
    assert not offers_mirror(hint("hf download a/b", env={"HF_TOKEN": "abc"}))
    withheld = "HF_HUB_DISABLE_IMPLICIT_TOKEN=1 hf download a/b"
    assert offers_mirror(hint(withheld, env={"HF_TOKEN": "abc"}))


def test_a_suggestion_repeats_what_the_line_did_to_its_shell(tmp_path):
    for folder in ("env/bin", "a b"):
        Path(folder).mkdir(parents=True)
    Path("env/bin/activate").touch()
    text = hint("source env/bin/activate && make && cd 'a b' && uvx a", cwd=tmp_path / "a b")
    activate = shlex.quote(str(tmp_path / "env/bin/activate"))
    assert suggestions(text)[0].startswith(
        f"cd '{tmp_path / 'a b'}' && source {activate} && UV_DEFAULT_INDEX="
    )


def test_the_lines_variables_are_kept_with_the_live_words():
    text = hint('A=1 uvx "$P"', live=classify("uvx a")[0])
    assert re.fullmatch(r"A=1 UV_DEFAULT_INDEX=\S+ uvx a", suggestions(text)[0])


def test_where_the_line_is_lost_the_tools_new_variables_are_repeated():
    old = {**ENV, "HOME": str(Path.home()), "PIP_USER": "1"}
    new = {"CMAKE_ARGS": "-DA=on", "PIP_TARGET": "t", "PIP_PASSWORD": "a", "AGENT": "1"}
    argv, agent = ["pip", "install", "a"], Relative(identify(["agent"]), None, old)
    invocation = Invocation(classify(argv)[0], argv, env=old | new, parents=(agent,))
    text = hints.advise(Stall(invocation), DEFAULTS, "en")
    assert suggestions(text)[0].startswith("CMAKE_ARGS=-DA=on PIP_TARGET=t pip install a ")


def test_a_wrapper_that_only_the_line_defines_is_left_out():
    line = 'retry() { shift; "$@"; }; retry 10 uv pip install a'
    text = hint(line, live=classify("uv pip install a")[0])
    assert suggestions(text)[0].endswith("/simple uv pip install a")


def test_a_shell_function_is_blamed_for_its_download():
    line = ". ~/.nvm/nvm.sh && nvm install 20"
    (curl,) = classify("curl -o a https://nodejs.org/dist/index.tab")
    text = hints.advise(Stall(Invocation(curl, line, env=ENV, in_script=True)), DEFAULTS, "en")
    assert re.fullmatch(
        r"\. ~/.nvm/nvm.sh && NVM_NODEJS_ORG_MIRROR=\S+ nvm install 20", suggestions(text)[0]
    )


def test_windows_powershell_has_no_double_ampersand():
    assert "; if ($?) { docker tag " in suggestions(hint("docker pull a", shell="powershell"))[0]


def test_a_variable_in_the_line_is_taken_from_the_process():
    (live,) = classify("curl -L https://github.com/a/b/releases/download/1/c")
    assert suggestions(hint('curl -L "$URL" | sh', live=live))[0].endswith(
        f"""{RETRY} -c 'curl -L "$URL" | sh'"""
    )
    text = hint('sudo curl -L "$URL" | sh', live=live)
    assert suggestions(text)[0] == f"curl -L https://gh-proxy.com/{live.url}"
    assert "never pipe a proxied script" in text
    assert "half-run script" in text


@pytest.mark.parametrize("line", ["git pull", "git fetch", "git submodule update"])
def test_after_a_pull_the_repository_is_kept(line):
    assert "Keep any other repository" in hint(line).splitlines()[-1]


def test_credentials_are_masked_even_where_the_command_is_cut():
    for padding in range(195, 225):
        line = f"echo {'x' * padding}; git clone https://me:hunter2hunter2@a.test/b"
        template = "".join(f"{{{{{name}}}}}" for name in config.PLACEHOLDERS["download"])
        assert "hunt" not in hint(line, {"presets": {"download": {"en": template}}})


def test_a_credential_that_the_shell_has_expanded_is_masked_and_gets_no_mirror():
    secret, document = "zq81hunter2hunter2", {"mirrors": {"https://a.test": ["https://m.test"]}}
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
    assert "did not run" not in hint(CLONE) + hint(CLONE.split()) + hint("npm ci | tail")


def test_the_other_causes():
    assert "network is not the cause" in hint(CLONE, cause="prompt")
    assert "below 1024 bytes/s for at least its 30 s budget" in hint(CLONE, cause="trickle")
    assert "maxSeconds limit of 90 s" in hint(CLONE, {"maxSeconds": 90}, cause="cap")
    assert "left running" in hint(CLONE, aborted=False)


def test_a_fast_failure_and_a_crawl():
    argv = ["pip", "install", "a"]
    stall = Stall(Invocation(classify(argv)[0], argv, env=ENV), cause="network", aborted=False)
    failed = hints.download(stall, diagnose(stall)._replace(failure="dns"), DEFAULTS, "en")
    assert f"pip install ({PYPI}) could not look up its source's name" in failed
    assert "Do not change the name or the version" in failed
    slow = hint("pip install a", cause="crawl", rate=20_400, aborted=False)
    assert "only 20.4 kB/s" in slow
    assert suggestions(slow) == suggestions(failed) == suggestions(hint("pip install a"))


def test_a_template_is_filled_once_and_the_cleanup_note_follows():
    template = "{{channel}}|{{host}}|{{target}}|{{seconds}}|{{elapsed}}|{{typo}}\r\n{{command}}"
    text = hint("curl a.test/x # {{host}}", {"presets": {"download": {"en": template}}})
    filled, _, cleanup = text.rpartition("\n")
    assert filled == "http|a.test|a.test/x|30|41.5|{{typo}}\ncurl a.test/x # {{host}}"
    assert cleanup.startswith("Cleanup: check for a partial file")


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
