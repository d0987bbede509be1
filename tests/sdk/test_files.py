import os
import sys
import types
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pathvalidate import is_valid_filename

from lingxi_sdk import FileSaved, MissingFilesWarning
from lingxi_sdk.files import download, listing, save
from lingxi_sdk.files.save import legal_name
from lingxi_sdk.testing import deliver, frame, text

from .helpers import A_TOOL, HOME, endpoints, leaving_nothing, on_disk, sdk_threads, wait_for

WORKSPACE = "/home/lingxi/workspace/"
OUTPUT = WORKSPACE + "output/"
ENDS_WITH_CONNECTION = {"Transfer-Encoding": "identity", "Connection": "close"}
CHUNKED = {"Transfer-Encoding": "chunked", "Connection": "close"}


@pytest.fixture
def fetch(stand_in, lingxi):
    def run(contents, **options):
        stand_in.script(A_TOOL, text("kept"), files=contents)
        return lingxi.ask("hi", **options)

    return run


def test_subfolders_and_chinese_names_are_kept(stand_in, lingxi):
    contents = {"报告 #1.md": "好", "a/b/c.py": "x", "empty": ""}
    stand_in.script(A_TOOL, files=contents)
    with leaving_nothing(stand_in), lingxi.stream("hi") as stream:
        saved = {event for event in stream if isinstance(event, FileSaved)}
    assert on_disk() == contents
    assert saved == set(stream.result.files)
    assert stream.result.markdown.endswith(
        f"> 📁 **Files saved in** `{HOME.absolute()}`\n"
        "> - `a/b/c.py` (1 byte)\n> - `empty` (0 bytes)\n> - `报告 #1.md` (3 bytes)\n"
    )


def test_no_tool_or_no_folder_means_no_file_request(stand_in, lingxi, fetch):
    stand_in.script(text("a"), files={"a": "a"})
    lingxi.ask("hi")
    fetch({"a": "a"}, output_dir=None)
    assert set(endpoints(stand_in)) == {"session", "socket"}


def test_the_folder_is_made_only_for_a_file(fetch):
    assert fetch({}).file_summary == ""
    assert not HOME.exists()


def test_a_taken_name_is_numbered_unless_the_bytes_match(fetch):
    for content in ("1", "2", "1", "2"):
        result = fetch({"a.tar.gz": content}, output_dir=".")
    assert on_disk(Path()) == {"a.tar.gz": "1", "a (1).tar.gz": "2"}
    assert result.files[0].path.name == "a (1).tar.gz"


@pytest.mark.parametrize("links", [True, False])
def test_runs_that_share_a_folder_overwrite_nothing(stand_in, lingxi, monkeypatch, links):
    def no_links(*paths):
        raise PermissionError

    if not links:
        monkeypatch.setattr(os, "link", no_links)
    for number in range(20):
        stand_in.script(A_TOOL, files={"d/a.txt": str(number)})
    with ThreadPoolExecutor(20) as pool:
        list(pool.map(lingxi.ask, ["hi"] * 20))
    assert sorted(map(int, on_disk().values())) == list(range(20))


@pytest.mark.skipif(sys.platform == "win32", reason="links need a privilege there")
def test_links_and_files_in_the_way_are_left_alone(fetch, tmp_path_factory):
    outside = tmp_path_factory.mktemp("outside")
    HOME.mkdir()
    (HOME / "out").symlink_to(outside)
    (HOME / "dangling").symlink_to(outside / "new")
    (HOME / "file").write_text("mine")
    fetch({"out/a": "1", "dangling": "2", "file/b": "3"})
    assert on_disk() == {"out (1)/a": "1", "dangling (1)": "2", "file": "mine", "file (1)/b": "3"}
    assert on_disk(outside) == {}


def test_names_are_made_legal_on_windows(fetch):
    fetch({"a:b?.txt": "1", "..\\up": "2", "nul.txt": "3", "dot.": "4", "长" * 100 + ".csv": "5"})
    names = {content: name for name, content in on_disk().items()}
    assert names == {
        "1": "a_b_.txt",
        "2": ".._up",
        "3": "nul_.txt",
        "4": "dot",
        "5": "长" * 65 + ".csv",
    }


@given(
    st.text(max_size=300)
    | st.lists(st.sampled_from(["CON", "com1", ".", " ", "x", ":"])).map("".join)
)
def test_any_name_becomes_one_legal_segment(name):
    legal = legal_name(name)
    assert is_valid_filename(legal, platform="windows")
    assert Path("root", legal).parent == Path("root")
    assert legal not in (".", "..")
    assert len(legal.encode()) < 240


def test_a_listing_of_the_whole_workspace(stand_in, fetch):
    inner = [{"key": f"{OUTPUT}a", "size": 1}] * 2 + [{"key": f"{OUTPUT}../up", "size": 1}]
    items = [
        {"type": "dir", "key": "/home/lingxi/workspace/.rundata/"},
        {"type": "file", "key": "/home/lingxi/workspace/output2/b", "size": 1},
        {"type": "dir", "key": OUTPUT, "files": [*inner, {"type": "dir", "key": f"{OUTPUT}d/"}]},
    ]
    stand_in.reply("list", 200, {"data": {"items": items}})
    with pytest.warns(MissingFilesWarning, match="leaves the folder"):
        fetch({"a": "1", "../up": "2"})
    assert on_disk(Path()) == {"lingxi-output/a": "1"}
    assert endpoints(stand_in)[2:] == ["list", "list", "link", "download"]


@pytest.mark.parametrize(
    ("reply", "name", "reason"),
    [
        (("list", 500), "output/", "HTTP 500"),
        (("link", 401), "a.txt", "wps_sid"),
        (
            ("link", 200, {"data": {"url": "file:///etc/hosts?Signature=x"}}),
            "a.txt",
            "InvalidSchema",
        ),
        (("download", 403), "a.txt", "HTTP 403"),
        (("download", 0), "a.txt", "Disconnected"),
        (("download", 200, b"123", ENDS_WITH_CONNECTION), "a.txt", "listed at 5 bytes, but 3"),
        (("download", 200, b"3\r\n123\r\n", CHUNKED), "a.txt", "chunk|prematurely"),
        (
            ("download", 200, b"123", {"Content-Length": "5", "Connection": "close"}),
            "a.txt",
            "Incomplete",
        ),
    ],
)
def test_a_failure_keeps_the_answer_and_pull_tries_again(
    stand_in, lingxi, fetch, reply, name, reason
):
    stand_in.reply(*reply, times=1)
    with pytest.warns(MissingFilesWarning, match=reason):
        result = fetch({"a.txt": "12345"})
    assert (result.text, on_disk()) == ("kept", {})
    assert [file.name for file in result.missing_files] == [name]
    assert f"`{name}`" in result.file_summary
    assert "Signature" not in result.markdown
    assert lingxi.pull(result.session_id, HOME).missing_files == []
    assert on_disk() == {"a.txt": "12345"}


def test_pull_finds_the_account_that_owns_the_session(stand_in):
    stand_in.script(files={"a": "1"})
    session_id = stand_in.client("second").ask("hi").session_id
    assert len(stand_in.client(["first", "second"]).pull(session_id).files) == 1


@pytest.mark.parametrize("limit", ["MAX_FILES", "MAX_TOTAL_BYTES", "MAX_LISTINGS"])
def test_what_is_past_a_limit_is_reported(fetch, monkeypatch, limit):
    monkeypatch.setattr(listing if limit == "MAX_LISTINGS" else download, limit, 2)
    with pytest.warns(MissingFilesWarning, match="past the limit of 2"):
        fetch({"a": "1", "d/b": "2", "d/e/c": "3"})
    assert on_disk() == {"a": "1", "d/b": "2"}


def test_downloads_overlap_and_close_ends_them(stand_in, lingxi):
    stand_in.delay("download", 100)
    stand_in.script(A_TOOL, text("kept"), files=dict.fromkeys("abcdefgh", "1"))
    stream = lingxi.stream("hi")
    while endpoints(stand_in).count("download") < 8:
        stream.next_event(0.01)
    stream.close()
    wait_for(lambda: not sdk_threads())
    with pytest.warns(MissingFilesWarning):
        assert (stream.result.text, len(stream.result.missing_files)) == ("kept", 8)


def test_progress_is_reported(fetch):
    seen = []
    fetch({"a": "123", "b": "45"}, progress=lambda *counts: seen.append(counts))
    assert seen[-1] == (5, 5)


@pytest.mark.parametrize(
    "content",
    [
        {"name": "a.md", "type": "local", "ref": f"{WORKSPACE}报告/a.md"},
        {"arguments": {"ref": f"sandbox:{WORKSPACE}报告/a.md"}, "output": "ok"},
        f'{{"items": [{{"ref": "{WORKSPACE}报告/"}}, {{"type": "web", "ref": "https://a.test/"}}]}}',
        {"items": [{"ref": "报告/a.md"}, {"type": "cloud", "ref": "1234"}]},
        {"ref": f"sandbox://{WORKSPACE}%E6%8A%A5%E5%91%8A/a.md"},
    ],
    ids=["plain", "under arguments", "folder and link", "relative", "as a URL"],
)
def test_a_delivered_file_is_downloaded_wherever_it_is(stand_in, lingxi, content):
    files = {f"{WORKSPACE}报告/a.md": "好", f"{WORKSPACE}scratch.py": "x", "b.txt": "b"}
    stand_in.script(
        frame("component.end", type="c_deliver_result", full_content=content), files=files
    )
    result = lingxi.ask("hi")
    assert on_disk() == {"报告/a.md": "好", "b.txt": "b"}
    assert (result.missing_files, result.other_files) == ([], ["scratch.py"])


def test_delivered_files_stay_inside_the_folder_and_apart(stand_in, lingxi):
    files = {"a": "output", f"{WORKSPACE}a": "workspace", "/tmp/b": "tmp"}
    paths = [f"{OUTPUT}a", f"{WORKSPACE}a", f"{WORKSPACE}../../../tmp/b", f"{WORKSPACE}absent"]
    stand_in.script(deliver(*paths), files=files)
    with pytest.warns(MissingFilesWarning, match="1 not saved .absent"):
        lingxi.ask("hi")
    assert on_disk() == {"a": "output", "workspace/a": "workspace", "tmp/b": "tmp"}


def test_files_left_elsewhere_are_named_and_pull_gets_them(lingxi, fetch):
    names = ["task/a.md", ".rundata/log", "task/__pycache__/a.pyc"]
    result = fetch({WORKSPACE + name: "x" for name in names})
    assert (result.other_files, result.missing_files, on_disk()) == (["task/a.md"], [], {})
    assert "`task/a.md`" in result.file_summary
    assert f"`lingxi pull {result.session_id}`" in result.file_summary
    lingxi.pull(result.session_id)
    assert on_disk() == {"task/a.md": "x"}


def test_a_path_in_the_answer_makes_us_look_beyond_the_output_folder(stand_in, lingxi):
    answer = text(f"See {WORKSPACE}task/b.md")
    stand_in.script(A_TOOL, answer, files={"a": "a", f"{WORKSPACE}task/b.md": "b"})
    assert lingxi.ask("hi").other_files == ["task/b.md"]


@pytest.mark.parametrize("reply", [{"data": {}}, {"data": None, "result": "ok"}])
def test_a_listing_with_no_items_means_no_files(stand_in, fetch, reply):
    stand_in.reply("list", 200, reply)
    assert fetch({}).file_summary == ""


@pytest.mark.parametrize(
    ("reply", "kept"),
    [
        ((b"123",), "123"),
        ((b"1234567",), "1234567"),
        ((b"3\r\n123\r\n0\r\n\r\n", CHUNKED), "123"),
        ((b"12345", ENDS_WITH_CONNECTION), "12345"),
    ],
)
def test_a_complete_download_is_kept_whatever_the_listing_said(stand_in, fetch, reply, kept):
    stand_in.reply("download", 200, *reply)
    assert fetch({"a.txt": "12345"}).files[0].size == len(kept)
    assert on_disk() == {"a.txt": kept}


def test_a_signed_link_is_sent_as_given_also_after_a_redirect(stand_in, fetch):
    first, second = "/storage/1/a%7Eb?Signature=%7E%2B%41", "/storage/2/%7E?s=%2D"
    stand_in.reply("link", 200, {"data": {"url": stand_in.base_url + first}})
    stand_in.reply("download", 302, headers={"Location": second}, times=1)
    stand_in.reply("download", 200, b"1")
    fetch({"a": "1"})
    assert [seen.path for seen in stand_in.requests[-2:]] == [first, second]
    assert on_disk() == {"a": "1"}


def test_a_progress_callback_that_exits_ends_the_run(stand_in, fetch):
    with leaving_nothing(stand_in), pytest.raises(SystemExit):
        fetch(dict.fromkeys("abc", "1"), progress=lambda *counts: sys.exit(3))
    assert on_disk() == {}


def test_a_timeout_during_the_download_keeps_the_answer(stand_in, fetch):
    stand_in.delay("download", 100)
    with pytest.warns(MissingFilesWarning, match="timeout of 3 s"):
        assert fetch({"a": "1"}, timeout=3).text == "kept"


@pytest.mark.parametrize(
    ("name", "legal"),
    [
        ("CONIN$", "CONIN$_"),
        ("conout$.log", "conout$_.log"),
        ("aux .txt", "aux_ .txt"),
        ("NUL.tar.gz", "NUL_.tar.gz"),
        ("COM¹.txt", "COM¹_.txt"),
        ("console.txt", "console.txt"),
    ],
)
def test_device_names_on_windows(name, legal):
    assert legal_name(name) == legal


def test_a_rename_that_fails_for_a_moment_is_tried_again(fetch, monkeypatch):
    refusals = [PermissionError("held by a scanner")] * 3

    def rename(source, target):
        if refusals:
            raise refusals.pop()
        os.replace(source, target)

    monkeypatch.setattr(save, "sys", types.SimpleNamespace(platform="win32"))
    monkeypatch.setattr(os, "rename", rename)
    fetch({"a": "1"})
    assert (on_disk(), refusals) == ({"a": "1"}, [])
