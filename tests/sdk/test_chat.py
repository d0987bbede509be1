import re
from pathlib import Path

import pytest

from lingxi_sdk import History, Result
from lingxi_sdk.testing import Cut, Pause, text

from .terminal import Terminal, run

TRACEBACK = ["Traceback:", '  File "a.py"', "\tf()", "", "/exit", "ValueError: 北京"]


def sent(stand_in):
    """Each turn's own prompt."""
    turns = (wire["text"].split('<message role="user">\n')[-1] for wire in stand_in.prompts)
    return [re.split(r"\n</message>|\n\n[(（]", turn)[0] for turn in turns]


def test_piped_lines_are_turns(stand_in):
    stand_in.script(text("first answer"))
    stand_in.script(Cut())
    stand_in.script(text("more"), repeat=True)
    done = run("chat", input="one\nlost\ntwo\n/new\n第三轮\n/exit\nmore".encode("gbk"))
    assert (done.returncode, done.stdout) == (1, "first answer\nmore\nmore\n")
    texts = [wire["text"] for wire in stand_in.prompts]
    assert "first answer" in texts[2]
    assert "lost" not in texts[2]
    assert texts[3].startswith("第三轮")


@pytest.mark.parametrize(
    "command", ["/help", " /HELP ", "/", "/nwe", "/new。", "／退出", "/attach no.txt"]
)
def test_a_slash_word_is_never_sent(stand_in, command):
    assert run("chat", input=command.encode()).stderr
    assert stand_in.prompts == []


def test_a_prompt_may_start_with_a_path(stand_in):
    stand_in.script(text("ok"))
    run("chat", input=b"/usr/bin/env fails")
    assert sent(stand_in) == ["/usr/bin/env fails"]


def test_an_attachment_waits_for_a_turn_that_succeeds(stand_in):
    for name in ("a.txt", "my notes.txt", "b.md", "c.md"):
        Path(name).write_text(f"text of {name}")
    stand_in.script(Cut())
    stand_in.script(text("ok"), repeat=True)
    script = "/attach my notes.txt\nlost\none\ntwo\n/attach a.txt\n/detach\n/attach *.md\nthree"
    run("chat", "-f", "a.txt", input=script.encode())
    attached = [re.findall("text of (.*)", prompt) for prompt in sent(stand_in)]
    assert attached == [["a.txt", "my notes.txt"]] * 2 + [[], ["b.md", "c.md"]]


def test_in_a_terminal_nothing_is_sent_unasked(stand_in, lingxi):
    Path("notes.txt").touch()
    History().record("from yesterday", Result("1"), lingxi.conversation())
    History().record("through the gateway", Result("2"))
    for number in range(1, 6):
        stand_in.script(text(f"answer {number}"))
    stand_in.script(text("never ends\n\n", Pause()))
    with Terminal("chat") as terminal:
        terminal.wait_for_prompt("/help lists")
        terminal.type("\x1b[A\r")
        terminal.wait_for_prompt("answer 1")
        terminal.type("\x1b[200~" + "\r".join(TRACEBACK) + "\x1b[201~")  # A marked paste.
        terminal.wait_until(lambda: terminal.screen.endswith("北京"))
        terminal.type("\r")
        terminal.wait_for_prompt("answer 2")
        terminal.type("\r\n".join(TRACEBACK) + "\r\n")  # A paste that looks like typing.
        terminal.wait_for_prompt("answer 3")
        terminal.type("half a line\x03")
        terminal.wait_for_prompt("half a line")
        terminal.type("/hlep\r")
        terminal.wait_for_prompt("/hlep is not a command")
        terminal.type("/att\t")
        terminal.wait_until(lambda: "> /attach" in terminal.screen)
        terminal.type(" no\t")
        terminal.wait_until(lambda: "> /attach notes.txt" in terminal.screen)
        terminal.type("\x03")
        terminal.wait_for_prompt("notes.txt")
        terminal.type("one\\\r")
        terminal.wait_until(lambda: terminal.screen.endswith("> one"))
        terminal.type("two\x1b\rthree\r")
        terminal.wait_for_prompt("answer 4")
        terminal.type("C:\\data\\\r")
        terminal.wait_for_prompt("answer 5")
        terminal.type("long\r")
        terminal.wait_until(lambda: "never ends" in terminal.screen)
        terminal.type("\x03")
        terminal.wait_for_prompt("lingxi pull")
        terminal.type("\x04")
        assert terminal.wait_for_exit() == 0
    pasted = "\n".join(TRACEBACK)
    assert sent(stand_in) == [
        "from yesterday",
        pasted,
        pasted,
        "one\ntwo\nthree",
        "C:\\data\\",
        "long",
    ]
