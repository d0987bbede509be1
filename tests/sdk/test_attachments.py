"""Text files, folders, open files and DataFrames."""

import io
import os
import shutil
import subprocess
import sys
import tracemalloc
from pathlib import Path
from types import SimpleNamespace

import pytest
from werkzeug.datastructures import FileStorage

from lingxi_sdk import BadRequestError, read_attachments
from lingxi_sdk.testing import text

SALES = "城市,销量\n北京,120\n"
PEM = "-----BEGIN OPENSSH PRIVATE KEY-----\nb3BlbnNzaC1rZXk\n-----END OPENSSH PRIVATE KEY-----\n"


def write(files):
    for name, content in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(content.encode() if isinstance(content, str) else content)


def texts(attachments, **options):
    return dict(read_attachments(attachments, **options).texts)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "gbk"])
@pytest.mark.parametrize(
    "table",
    [
        "姓名,年龄\n张三,18\n",
        "id,name\n1,张三",
        "写一首诗",  # In GBK, most of this is also valid UTF-8.
        "x = compute(value, other)\n" * 100 + "# 读取配置\n",
        "日期,金额\n" + "2024-01-02,12.5,Smith\n" * 300,
        'encoding="gb18030"  # 测试\n',
        "a,b\n1,2\n",
        "城市\n" + "北京\n" * 5000,
    ],
    ids=len,
)
def test_a_file_reads_the_same_however_it_was_saved(encoding, table):
    write({"表.csv": table.replace("\n", "\r\n").encode(encoding)})
    assert texts("表.csv") == {"表.csv": table}


@pytest.mark.parametrize(
    ("content", "encoding", "named"),
    [
        ("姓名,年齡\n張三,18\n", "big5", "Big5"),
        ("name,price\nJürgen Weiß,5 €\n", "cp1252", "Windows-1252"),
        ("a,b\n" * 1000 + "Il était très déçu à Noël.\n", "cp1252", "Windows-1252"),
        ("a,b\n" * 1000 + "café,naïve\n", "cp1252", "Windows-1252"),
        ("price\n£5\n", "cp1252", "Windows-1252"),
        ("The total for 北京 is high\n", "gbk", "GBK"),
        (SALES, "gbk", "GBK"),
        ("id,sex\n" + "".join(f"{n},{'男女'[n % 2]}\n" for n in range(200)), "gbk", "GBK"),
        ("".join(f"job {n} 错误 after retry\n" for n in range(200)), "gbk", "GBK"),
        ("姓名,备注\n张三,很好😀😀\n", "gb18030", "GBK"),
        ("17,Smith,12.5\n" * 200 + "18,孫平超,3\n", "big5", "Big5"),
        ("Größe;Ångström\n", "cp1252", "Windows-1252"),
        ("날짜,금액\n" + "2024-01-02,12.5\n" * 300, "cp949", "EUC-KR"),
        ("この報告書を要約してください。①\n", "cp932", "Shift JIS"),
        ("Имя,Возраст\nИван,18\n", "cp1251", "Windows-1251"),
        ("Imię,Miasto\nŁukasz,Łódź\n", "cp1250", "Windows-1250"),
        ("\x1b[31m错误\x1b[0m 连接失败\n" * 9, "gbk", "GBK"),
    ],
    ids=lambda value: value[:9],
)
def test_another_encoding_is_read_and_named(content, encoding, named):
    read = read_attachments({"a.csv": io.BytesIO(content.encode(encoding))})
    assert (read.texts, read.notes) == ([("a.csv", content)], [f"a.csv was read as {named}."])


def test_a_named_encoding_is_for_the_files_that_are_not_unicode():
    content, encoding = "25°C\n", "cp1252"
    write({"a.csv": content.encode(encoding), "b.csv": SALES, "c.csv": SALES.encode("utf-16")})
    assert texts("c.csv", encoding=encoding) == {"c.csv": SALES}
    assert texts(["a.csv", "b.csv"], encoding=encoding) == {"a.csv": content, "b.csv": SALES}
    with pytest.raises(BadRequestError, match="'gkb' is not an encoding"):
        texts("a.csv", encoding="gkb")


@pytest.mark.parametrize("encoding", ["gbk", "big5"])
def test_other_chinese_text_that_is_cut_is_never_garbled(encoding):
    table = "姓名,城市,金額\n王小明,台北,120\n李大同,上海,80\n"
    for length in range(len("姓名,城市,"), len(table)):
        whole, with_next = table[:length].encode(encoding), table[: length + 1].encode(encoding)
        assert texts(io.BytesIO(whole)) == {"file 1": table[:length]}
        if len(with_next) == len(whole) + 2:
            with pytest.raises(BadRequestError):
                texts(io.BytesIO(with_next[:-1]))


def test_gbk_with_the_euro_sign_of_windows_is_never_garbled():
    with pytest.raises(BadRequestError, match=r"is GBK text .* save it as UTF-8"):
        texts(io.BytesIO("名称,价格\n苹果手机,5".encode("gbk") + b"\x80\n"))


def test_a_coloured_log_is_text():
    log = "\x1b[31mFAILED\x1b[0m\n" * 9
    assert texts(io.BytesIO(log.encode())) == {"file 1": log}


def test_utf8_cut_anywhere_is_intact_or_refused():
    data, refusals = (SALES * 3).encode(), 0
    for end in range(1, len(data)):
        try:
            assert texts(io.BytesIO(data[:end]))["file 1"].encode() == data[:end]
        except BadRequestError as error:
            refusals += "UTF-8 text that is cut" in str(error)
    assert refusals == sum(byte & 0xC0 == 0x80 for byte in data)


@pytest.mark.parametrize("content", [SALES, "café, the cat sat on the mat\n" * 3])
@pytest.mark.parametrize("stray", [b"\xa0", b"\x92", b"\xe9 "])
def test_utf8_with_a_stray_byte_is_refused(content, stray):
    with pytest.raises(BadRequestError, match=f"damaged at byte {len(content.encode())}"):
        texts(io.BytesIO(content.encode() + stray + b"\n"))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"\x89PNG\r\n\x1a\n\0\0\0", "binary"),
        (b"PK\3\4\x14\0\0\0", "broken"),
        (b"x" * (2**22 + 1), "over the limit"),
    ],
    ids=len,
)
def test_a_binary_or_oversized_file_is_refused_by_name(content, cause):
    write({"data.bin": content})
    with pytest.raises(BadRequestError, match=rf"data\.bin is {cause}"):
        texts([Path("data.bin")])


@pytest.mark.parametrize(
    ("given", "cause"),
    [("absent.csv", "absent.csv"), ("", "not ''"), (b"abc", "not bytes"), ([1], "not int")],
)
def test_what_cannot_be_attached_is_named(given, cause):
    with pytest.raises(BadRequestError, match=cause):
        texts(given)


def test_files_with_one_name_get_distinct_labels():
    write({"x/__init__.py": "x", "y/__init__.py": "y", "y/b.py": "b"})
    given = ["x/__init__.py", Path("y/__init__.py").absolute(), "y/b.py", "./y/b.py"]
    assert read_attachments(given).texts == [
        ("x/__init__.py", "x"),
        ("y/__init__.py", "y"),
        ("b.py", "b"),
    ]


def test_open_files():
    write({"data/a.csv": SALES})
    just_written = io.StringIO()
    just_written.write("notes")
    with open("data/a.csv", "rb") as file:
        assert texts([file, just_written]) == {"a.csv": SALES, "file 1": "notes"}
        assert texts(file) == {"a.csv": SALES}
    with pytest.raises(BadRequestError, match="closed"):
        texts(file)


def test_two_uploads_with_one_name_both_arrive():
    uploads = [FileStorage(io.BytesIO(data), "a.txt", "field") for data in (b"one", b"two")]
    assert texts(uploads) == {"a.txt": "one", "a.txt 1": "two"}


def test_a_stream_that_gives_little_at_a_time_is_read_to_its_end():
    pieces = iter([b"one ", b"two"])
    assert texts(SimpleNamespace(read=lambda size: next(pieces, b""))) == {"file 1": "one two"}


def test_what_was_read_can_be_attached_again():
    read = read_attachments({"a": io.BytesIO(SALES.encode("gbk"))})
    assert read_attachments([read]) == read


def test_a_folder_goes_by_relative_path_without_dot_files_keys_or_ignored_files():
    sent = {"app/main.py": "m", "app/src/keep.log": "k", "app/src/tokens.py": "t"}
    private = [".env", ".ssh/config", "id_rsa", "src/Server.PEM", "prod.env", "credentials.json"]
    private += ["AccessKey.csv", "openai_api_key.txt"]
    write(sent | {f"app/{name}": "secret" for name in private})
    write(
        {
            "app/.gitignore": "\ufeff*.log\r\nbuild/\r\n",
            "app/src/.gitignore": "!keep.log",
            "app/a.log": "",
            "app/build/out.js": "",
            "app/deploy.txt": PEM,
            "app/logo.png": b"\x89PNG\r\n\x1a\n\0\0\0",
        }
    )
    read = read_attachments("app")
    assert dict(read.texts) == sent
    assert "app/logo.png is binary" in read.notes[0]
    assert all(name in read.notes[1] for name in ("app/.env", "app/id_rsa", "app/deploy.txt"))
    assert texts("app/.env") == {".env": "secret"}


def test_a_secret_is_known_by_its_name():
    secret = """secrets.dev.yaml prod.env.bak terraform.tfstate.backup cookie.txt 密码.txt
        prod.secrets.yml secrets-prod.json cookie(1).txt db_password.txt github_token token2.json
        server.key.old cert.p12.bak prod.env.txt 账号密码-副本.csv terraform.tfvars.json
        secrets/db.txt terraform.tfstate.1700000000.backup secrets.uat.yaml cookies_site.txt
        密码（重要）.txt key.txt credentials.yml.enc passwords.tsv"""
    plain = """tokens.py secrets.py tokenizer.json special_tokens.json token_usage.csv keys.csv
        cookie_policy.md password_reset.html 密码学笔记.txt config.env.ts secrets/views.py
        secrets_manager.py key.py"""
    write({f"app/{name}": "text" for name in f"{secret} {plain}".split()})
    assert sorted(texts("app")) == sorted(f"app/{name}" for name in plain.split())


def test_a_secret_is_known_by_its_format():
    random = "9fK2mQ7vL4pZ8sB1nD6cR3tW5yH0jG2aE7uV4iXq"
    secret = [f"密钥是{start}{random}" for start in ("sk-", "sk-ant-api03-", "ghp_", "hf_", "V02S")]
    secret += [f"AKIA{random[:16].upper()}", f"LTAI{random[:20]}", f"AIza{random[:35]}"]
    secret += [f'{{"version": 1, "api_keys": ["lx-{random[:32]}"]}}']
    secret += [f'API_KEY = "{random}"', f"db://me:{random}@db.internal", f"token: {random}"]
    secret += ['os.environ["ARK_API_KEY"] = "3f2b8c1e-9d4a-4b7e-a1c5-6e0f7d2a9b84"']
    secret += [f'MAP_KEY = "{random}"', f'getenv("API_KEY", "{random}")', f"密钥：{random}"]
    secret += [f"Bearer {random}", f"API Key,{random}", f"<apiKey>{random}</apiKey>"]
    secret += [f"api_key: {random[:9]}-{random[9:18]}_{random[18:]}", 'DB_PASSWORD = "S3cret!now"']
    plain = ['API_KEY = "sk-' + "x" * 40 + '"', 'API_KEY = "your-key-here"', f"task-{random}"]
    plain += ['key = os.environ["KEY"]', "db://user:password@localhost", f"commit {random}"]
    plain += ["token = get_access_token_from_cache2()", "ASIAPACIFICREGIONSALESREPORT"]
    plain += [f'{{"key": "{random}"}}', "token = createAccessToken2ForUser(user)"]
    plain += ['CACHE_KEY = "user_list_for_page_v2_sorted"', 'login(password="test1234")']
    plain += ['PASSWORD = "your-password-1"', "token = oauth2_access_token_from_header"]
    write({f"app/{number}.py": content for number, content in enumerate(secret + plain)})
    assert sorted(texts("app").values()) == sorted(plain)


@pytest.mark.skipif(sys.platform == "win32", reason="needs links and named pipes")
def test_no_link_leads_out_of_a_folder_and_no_pipe_blocks():
    write({"app/a.txt": "a", "outside/b.txt": "b"})
    os.symlink("../outside", "app/folder")
    os.symlink("../outside/b.txt", "app/file.txt")
    os.symlink("loop", "app/loop")
    os.mkfifo("app/pipe")
    assert texts("app") == {"app/a.txt": "a"}


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_a_folder_in_a_repository_has_the_files_that_git_lists():
    names = "a.py a.tmp keep.tmp gen/a.py lib/gen/a.py lib/a.bak lib/local.txt doc/x/a.md doc/b.md"
    write({f"repo/src/{name}": name for name in names.split()})
    subprocess.run(["git", "init", "-q", "repo"], check=True)
    write(
        {
            "repo/.gitignore": "*.tmp\n!keep.tmp\n/src/gen\nsrc/doc/*\n!src/doc/b.md\nout/\n",
            "repo/.git/info/exclude": "local.txt",
            "repo/out/report.md": "r",
            "repo/out/a.tmp": "",
        }
    )
    git = ["git", "-C", "repo", "ls-files", "--others", "--exclude-standard", "src"]
    assert sorted(texts("repo/src")) == subprocess.check_output(git, text=True).split()
    assert texts("repo/out") == {"out/report.md": "r"}


def test_a_folder_with_nothing_to_send_is_refused():
    write({"app/.env": "secret"})
    with pytest.raises(BadRequestError, match=r"no file that can be attached.*app/\.env"):
        texts("app")


def test_a_csv_file_that_is_too_big_can_go_as_a_sample():
    write({"big.csv": 'Sales;\n\nid;note\n1;"two\nlines"\n' + "2;abcdefghijklmnopqr\n" * 210_000})
    with pytest.raises(BadRequestError, match=r"big\.csv is over the limit.*sample_rows"):
        texts("big.csv")
    assert texts("big.csv", sample_rows=1) == {
        "big.csv (a sample: only the first 1 of 210,001 rows)": 'Sales;\n\nid;note\n1;"two\nlines"'
    }


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "gbk"])
def test_a_sample_takes_no_more_memory_for_a_larger_file(encoding, monkeypatch):
    for name in ("reader.MAX_TEXT_BYTES", "text.CHUNK_BYTES"):
        monkeypatch.setattr(f"lingxi_sdk.files.attachments.{name}", 2**12 + 1)
    write(
        {
            "big.csv": (
                "城市,销量\r\n" + "北京,12\r\n" + ("北京," + "1" * 200 + "\r\n") * 9999 + "\r\n"
            ).encode(encoding)
        }
    )
    label = "big.csv (a sample: only the first 1 of 10,000 rows)"
    assert texts("big.csv", sample_rows=1) == {label: "城市,销量\n北京,12"}
    tracemalloc.start()
    texts("big.csv", sample_rows=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < Path("big.csv").stat().st_size / 2
    with pytest.raises(BadRequestError, match=r"sample of big\.csv is over the limit"):
        texts("big.csv", sample_rows=9000)


def test_a_short_table_is_not_called_a_sample():
    write({"a.csv": SALES, "empty.csv": ""})
    assert texts(["a.csv", "empty.csv"], sample_rows=1) == {"a.csv": SALES.strip(), "empty.csv": ""}


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_a_data_frame_keeps_its_values(library):
    columns = {"code": ["007", "a,b"], "phone": [13800138000.0, None], "id": [2**62, 1]}
    frame = pytest.importorskip(library).DataFrame(columns)
    first_row = "code,phone,id\n007,13800138000,4611686018427387904\n"
    assert texts(frame) == {"table 1": first_row + '"a,b",,1\n'}
    sample = texts({"df": frame}, sample_rows=1)
    assert sample == {"df (a sample: only the first 1 of 2 rows)": first_row}


def test_a_pandas_index_is_sent_if_it_holds_data():
    frame = pytest.importorskip("pandas").DataFrame({"year": [2024, 2025], "n": [1, 2]})
    assert texts(frame.groupby("year").n.sum()) == {"table 1": "year,n\n2024,1\n2025,2\n"}
    assert texts(frame.set_axis([7, 9])[["n"]]) == {"table 1": ",n\n7,1\n9,2\n"}
    assert texts(frame[:1]) == {"table 1": "year,n\n2024,1\n"}


def test_the_prompt_holds_each_text_under_its_label(stand_in, lingxi):
    write({"表.csv": SALES.encode("gbk")})
    stand_in.script(text("ok"))
    lingxi.ask("sum", attachments="表.csv", output_dir=None)
    assert stand_in.prompts[0]["text"] == f'sum\n\n"表.csv":\n```\n{SALES}```\n'
