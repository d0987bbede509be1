import json
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stallguard import config
from stallguard.config import ConfigError
from stallguard.config.schema import SCHEMA
from stallguard.config.store import MAX_BYTES

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX files and limits")

SAMPLE = {"downloadSeconds": 45, "presets": {"download": {"zh": "卡住了：{{label}}"}}}
NAMES = sorted({*SCHEMA, "download", "fetch", "seconds", "zh", "pip", "display", "x"})
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.just("http://a.test"),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(NAMES), inner),
    max_leaves=6,
)


@pytest.fixture
def file():
    config.location().parent.mkdir(parents=True)
    return config.location()


def budget(document):
    return config.load(document).scenes["download"].seconds


def test_no_file_gives_the_defaults_and_makes_none():
    settings = config.load()
    assert (settings.enabled, settings.retry_mirrors, settings.mirrors) == (True, False, None)
    assert (settings.min_bytes_per_second, settings.max_seconds, budget(None)) == (1024, None, 30)
    assert list(Path.home().iterdir()) == []


def test_where_the_file_is(monkeypatch, tmp_path):
    assert config.location() == Path.home() / ".dsh/stall-guard/config.json"
    monkeypatch.setenv("DSH_HOME", str(tmp_path))
    assert config.location() == tmp_path / "stall-guard/config.json"
    monkeypatch.setenv("STALLGUARD_CONFIG", "~/mine.json")
    assert config.location() == Path.home() / "mine.json"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
def test_a_file_saved_by_notepad(file, encoding):
    text = json.dumps(SAMPLE, ensure_ascii=False, indent=2).replace("\n", "\r\n")
    file.write_bytes(text.encode(encoding))
    assert config.load() == config.parse(SAMPLE)


@pytest.mark.parametrize("data", [b"", b"\xef\xbb\xbf\r\n"])
def test_an_empty_file_is_the_defaults(file, data):
    file.write_bytes(data)
    assert config.load() == config.parse({})


def test_keys_and_values_as_people_type_them():
    typed = {" Download_Seconds": " 45 ", "ENABLED": "False", "supervisor": {"Display": " Dot"}}
    clean = {"downloadSeconds": 45, "enabled": False, "supervisor": {"display": "dot"}}
    assert config.parse(typed) == config.parse(clean)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b'{\n"enabled": true\n"x": 1}', "line 3, column 1"),
        ('{\n"x": "卡住"}'.encode("gbk"), "line 2 is not Unicode; save the file as UTF-8"),
        (b"[]", "top level must be an object"),
        (b'{"timers": {"read": "soon"}}', "timers.read must be a number"),
        (b'{"downloadSeconds": NaN}', "downloadSeconds must be a number"),
        (b'{"enabled": "perhaps"}', "enabled must be true or false"),
        (b'{"scenes": 3}', "scenes must be an object"),
        (b'{"mirrors": {"pip": ["a.test"]}}', "mirrors.pip must be a list of URLs"),
        (b'{"enabled": true, "enabled": false}', "enabled is given twice"),
        (b'{"enabled": true, "Enabled": false}', "enabled is given twice"),
        (b'{"x":' + b"[" * 100_000, "nested too deeply"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_broken_file_is_named_and_never_overwritten(file, data, message):
    file.write_bytes(data)
    for action in (config.load, lambda: config.update({"retryMirrors": True})):
        with pytest.raises(ConfigError, match=message) as caught:
            action()
        assert str(file) in str(caught.value)
    assert file.read_bytes() == data


def test_a_bad_value_can_be_repaired_by_setting_it(file):
    file.write_text('{"downloadSeconds": "soon"}')
    assert budget(config.update({"scenes": {"download": {"seconds": 9}}})) == 9


def test_seconds_out_of_range():
    document = {"timers": {"read": 0, "long": 3601}, "overrides": {"a": 0, "b": 2.5, "c": 3600}}
    settings = config.parse({**document, "downloadSeconds": -5})
    assert (settings.timers["read"], settings.timers["long"], budget(settings)) == (20, 3600, 1)
    assert (settings.overrides, len(settings.warnings)) == ({"b": 3, "c": 3600}, 4)


@pytest.mark.parametrize(
    ("plain", "scene", "seconds", "warnings"), [(60, 30, 60, 0), (30, 90, 90, 0), (60, 90, 90, 1)]
)
def test_of_two_spellings_the_changed_one_wins(plain, scene, seconds, warnings):
    settings = config.parse({"downloadSeconds": plain, "scenes": {"download": {"seconds": scene}}})
    assert (budget(settings), len(settings.warnings)) == (seconds, warnings)


@pytest.mark.parametrize("value", [30, 45, None])
@pytest.mark.parametrize("key", ["downloadSeconds", "scenes.download.seconds"])
def test_a_save_is_not_outvoted_by_the_other_spelling(file, key, value):
    file.write_text('{"downloadSeconds": 60, "scenes": {"download": {"seconds": 60}}}')
    config.update(config.change(config.key_path(key), value))
    assert (budget(None), config.load().warnings) == (value or 30, ())


def test_a_form_that_sends_every_key_back_changes_the_edited_one(file):
    assert budget(config.update({**config.load().document(), "downloadSeconds": 9})) == 9


def test_a_save_keeps_unknown_keys_and_is_picked_up(file):
    file.write_text('{"later": {"a": [1, null]}, "supervisor": {"alertSeconds": 5}}')
    assert config.load().warnings[0] == "later is not a setting; ignored"
    config.update({"supervisor": {"show": False}})
    assert not config.load().supervisor.show
    expected = {"later": {"a": [1, None]}, "supervisor": {"alertSeconds": 5, "show": False}}
    assert json.loads(file.read_bytes()) == expected
    file.write_text('{"downloadSeconds": 5}')
    assert budget(None) == 5


def test_saves_from_many_threads_all_land(file):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: config.update({"overrides": {f"tool.{n}": 5}}), range(24)))
    assert len(config.load().overrides) == 24


def test_saves_from_many_processes_all_land(file):
    script = "import os; from stallguard import config\n"
    script += "for n in range(20): config.update({'overrides': {f'{os.getpid()}.{n}': 5}})"
    children = [subprocess.Popen([sys.executable, "-c", script]) for _ in range(3)]
    assert [child.wait() for child in children] == [0, 0, 0]
    assert len(config.load().overrides) == 60


@posix_only
def test_a_save_keeps_a_link_and_the_files_mode(file, tmp_path):
    real = tmp_path / "real.json"
    real.write_text("{}")
    real.chmod(0o640)
    file.symlink_to(real)
    config.update({"enabled": False})
    assert (file.is_symlink(), real.stat().st_mode & 0o777) == (True, 0o640)
    assert not config.load(real).enabled


def test_a_read_only_file_is_kept(file):
    file.write_text("{}")
    file.chmod(0o444)
    with pytest.raises(ConfigError, match="read-only"):
        config.update({"enabled": False})
    assert file.read_text() == "{}"


@posix_only
@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("resource.setrlimit(resource.RLIMIT_FSIZE, (20, 20))", "File too large"),
        ("os.chmod('.', 0o555); os.geteuid() or os.seteuid(65534)", "Permission denied"),
    ],
    ids=["no room", "read-only folder"],
)
def test_a_save_that_fails_loses_nothing(tmp_path, fault, message):
    (tmp_path / "config.json").write_text('{"x": 1}')
    script = f"import fcntl, os, resource; from stallguard import config; {fault}; "
    script += "config.update({'downloadSeconds': 9}, 'config.json')"
    done = subprocess.run([sys.executable, "-B", "-c", script], capture_output=True, text=True)
    assert done.stderr.endswith(f"ConfigError: config.json: {message}\n")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {
        "config.json": '{"x": 1}'
    }


def test_the_limit_on_size(file):
    file.write_text('{"enabled": false}'.ljust(MAX_BYTES))
    assert not config.load().enabled
    file.write_text("{}".ljust(MAX_BYTES + 1))
    with pytest.raises(ConfigError, match="limit of 1 MiB"):
        config.load()


@pytest.mark.parametrize(("length", "warnings"), [(4000, 0), (4001, 1)])
def test_the_limit_on_a_template(length, warnings):
    settings = config.parse({"presets": {"fetch": {"en": "字" * length}}})
    assert (len(settings.presets["fetch"]["en"]), len(settings.warnings)) == (4000, warnings)


@given(st.dictionaries(st.sampled_from(NAMES), VALUES))
def test_any_document_is_refused_or_survives_a_round_trip(document):
    try:
        settings = config.parse(document)
    except ConfigError:
        return
    again = config.parse(json.loads(json.dumps(settings.document())))
    assert again._replace(problems=()) == settings._replace(problems=())


def test_a_stored_list_of_mirrors_stays_the_complete_list(file):
    file.write_text('{"version": 1, "mirrors": {"pip": ["https://a.test"]}}')
    for settings in (config.load(), config.update({"mirrors": {"go": ["https://b.test"]}})):
        assert settings.mirrors_for("pip") == ("https://a.test",)
        assert settings.mirrors_for("npm") == ()
    assert config.update({"builtinMirrors": True}).mirrors_for("npm") is None


@pytest.mark.parametrize(
    ("stored", "mirrors", "keeps_catalogue"),
    [
        ({}, {"pip": ["https://a.test"]}, True),
        ({}, {"http://corp.test/simple": ["https://a.test"]}, True),
        ({}, {"pip": []}, True),
        ({}, {"pip": None}, True),
        ({"mirrors": None}, {"pip": ["https://a.test"]}, True),
        ({}, {}, False),
        ({"mirrors": {}}, {"pip": ["https://a.test"]}, False),
        ({"builtinMirrors": False}, {"pip": ["https://a.test"]}, False),
    ],
)
def test_a_change_to_one_channel_leaves_the_others_alone(file, stored, mirrors, keeps_catalogue):
    file.write_text(json.dumps(stored))
    config.update({"mirrors": mirrors})
    assert config.load().mirrors_for("npm") == (None if keeps_catalogue else ())


@pytest.mark.parametrize(
    ("url", "mirror", "rest"),
    [
        ("http://corp.test/simple", "a", ""),
        ("HTTP://Corp.Test:80/simple/six/", "a", "/six/"),
        ("http://corp.test/simple/team/x?y=1", "b", "/x?y=1"),
        ("ssh://git@git.test/team/x.git", "c", "/team/x.git"),
        ("http://corp.test/simple-private", None, None),
        ("http://corp.test/SIMPLE", None, None),
        ("http://corp.test:81/simple", None, None),
        ("https://corp.test/simple", None, None),
        ("ssh://git.test.other.test/x", None, None),
        ("conda-forge", None, None),
    ],
)
def test_the_longest_url_prefix_chooses_the_mirror(url, mirror, rest):
    keys = {" http://CORP.test/simple/": "a", "http://corp.test:80/simple/team": "b"}
    keys["ssh://git.test"] = "c"
    settings = config.parse({"mirrors": {key: f"http://{name}" for key, name in keys.items()}})
    found = settings.prefix_mirrors(url)
    assert (found and found[1:]) == (mirror and (rest, (f"http://{mirror}",)))
    assert settings.warnings == ()


@pytest.mark.parametrize("key", ["pypy3", "http://me:hunter2@a.test", "http://a.test/?t=hunter2"])
def test_a_mirror_key_that_cannot_apply_is_never_saved_and_is_only_a_warning_in_a_file(key):
    document = {"mirrors": {key: ["https://b.test"], "comment": "ours"}}
    warnings = config.parse(document).warnings
    with pytest.raises(ConfigError, match="URL prefix") as caught:
        config.update(document)
    assert len(warnings) == 2
    assert "hunter2" not in f"{warnings} {caught.value}"


def test_reading_the_settings_loads_no_channel(file):
    file.write_text('{"mirrors": {"pip": "https://a.test", "http://b.test": "https://c.test"}}')
    script = "import sys; from stallguard import config; config.load(); print(*sys.modules)"
    assert b"stallguard.channels" not in subprocess.check_output([sys.executable, "-c", script])


@pytest.mark.parametrize("key", ["maxSeconds", "mine"])
def test_a_number_that_json_cannot_hold_is_never_saved(file, key):
    with pytest.raises(ConfigError, match=f"{key} must be a number"):
        config.update(json.loads(f'{{"{key}": 1e400}}'))
    assert not file.exists()


@pytest.mark.parametrize("cap", [0.4, "0.9", -0.2])
def test_a_cap_below_one_second_is_never_saved_and_never_applied(file, cap):
    with pytest.raises(ConfigError, match="maxSeconds must be at least 1 second"):
        config.update({"maxSeconds": cap})
    assert not file.exists()
    stored = config.parse({"maxSeconds": cap})
    assert (stored.max_seconds, len(stored.warnings)) == (None, 1)


def test_problems_come_in_each_language(file, monkeypatch):
    assert config.parse({"x": 1}).warnings_in("zh") == ("x 不是设置项，已忽略",)
    file.write_text('{"enabled": 3}')
    monkeypatch.setenv("STALLGUARD_LANG", "zh")
    with pytest.raises(ConfigError, match="enabled 必须是") as caught:
        config.load()
    copy = pickle.loads(pickle.dumps(caught.value))
    assert copy.problem.text("en") == f"{file}: enabled must be true or false"


def test_a_folder_in_the_files_place_is_named(file):
    os.mkdir(file)
    with pytest.raises(ConfigError, match=r"config\.json"):
        config.load()
