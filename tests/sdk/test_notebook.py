from pathlib import Path

import nbformat
import numpy
import pandas
import pytest
from IPython import InteractiveShell
from nbclient import NotebookClient
from traitlets.config import Config

from lingxi_sdk import History, load_ipython_extension
from lingxi_sdk.testing import Cut, Pause, text
from tests.wine import not_in_wine

from .helpers import ROOT, wait_for


def page(cell):
    [output] = [output for output in cell.outputs if "data" in output]
    return output.data["text/html"]


def test_the_example_runs_in_a_real_kernel():
    notebook = nbformat.read(ROOT / "examples/notebook.ipynb", 4)
    NotebookClient(notebook).execute()
    asked, streamed, magic, follow_up = map(
        page, [cell for cell in notebook.cells if cell.get("outputs")]
    )
    assert "<details" in asked
    assert '<img src="data:image/svg+xml' in asked
    assert "<strong>" in streamed
    assert "⏳" not in streamed + magic + follow_up


@not_in_wine("may be too slow for the interrupt")
def test_interrupting_the_kernel_closes_the_run(stand_in):
    stand_in.script(text("half <b>", Pause()))
    cells = map(nbformat.v4.new_code_cell, ["%load_ext lingxi_sdk", "%%lingxi -e max\nhi"])
    notebook = nbformat.v4.new_notebook(cells=list(cells))
    closed = []

    def after(cell_index, **_):
        if cell_index == 1:
            wait_for(lambda: not stand_in.open_connections)
            closed.append(True)

    NotebookClient(
        notebook,
        timeout_func=lambda cell: 4 if "%%" in cell.source else 60,
        interrupt_on_timeout=True,
        allow_errors=True,
        on_cell_executed=after,
    ).execute()
    assert closed
    assert notebook.cells[1].outputs[-1].ename == "KeyboardInterrupt"
    assert "half &lt;b&gt;" in page(notebook.cells[1])
    assert "cut off" in page(notebook.cells[1])
    assert stand_in.prompts[0]["reasoning_effort"] == "max"


@pytest.fixture
def shell(stand_in):
    """IPython in this process, with the magic loaded."""
    config = Config({"HistoryManager": {"enabled": False}})
    shell = InteractiveShell.instance(config=config)
    shell.user_ns.pop("lingxi_conversation", None)
    load_ipython_extension(shell)
    yield shell
    shell.restore_sys_module_state()
    InteractiveShell.clear_instance()


def test_a_cell_continues_the_last_one_and_attaches_variables(stand_in, shell):
    Path("my notes.txt").write_text("from a file")
    frame = pandas.DataFrame({"n": [11, 22]})
    shell.user_ns.update(
        df=frame, name="my notes.txt", big=numpy.arange(2000), Total=dict[str, int]
    )
    stand_in.script(text("answer 1"))
    stand_in.script(text('{"total": 33}'))
    stand_in.script(text("fresh"))
    shell.run_cell('%%lingxi -v df name big --sample-rows 1 --system="be brief" -m kimi-k3\none')
    shell.run_cell('%%lingxi -c -f "my notes.txt" --schema Total --timeout 60 --history\ntwo')
    assert shell.user_ns["lingxi_result"].parsed == {"total": 33}
    shell.run_cell("%%lingxi\nthree")
    first, second, third = (wire["text"] for wire in stand_in.prompts)
    assert all(part in first for part in ("df (a sample", "n\n11\n", "my notes.txt", " 1000,"))
    assert "from a file" not in first
    assert all(part in second for part in ("be brief", "answer 1", "from a file"))
    assert (stand_in.prompts[1]["expect_model"], "answer 1" in third) == ("kimi-k3", False)
    assert [run.prompt for run in History().runs()] == ["two\n"]


def test_a_cell_never_continues_the_conversation_before_a_cut_one(stand_in, shell):
    stand_in.script(text("older"))
    stand_in.script(text("half"), Cut())
    done = [shell.run_cell(f"%%lingxi {options}\nhi").success for options in ("", "", "-c")]
    assert (done, len(stand_in.prompts)) == ([True, False, False], 2)


@pytest.mark.parametrize(
    ("options", "cause"),
    [(r"-f C:\data\no.csv", r"C:\data\no.csv"), ("-v absent", "absent"), ("-c", "earlier cell")],
)
def test_a_failed_cell_is_one_line_and_clears_the_result(stand_in, shell, capsys, options, cause):
    shell.user_ns["lingxi_result"] = "old"
    assert not shell.run_cell(f"%%lingxi {options}\nhi").success
    [line] = capsys.readouterr().out.strip().splitlines()
    assert (cause in line, shell.user_ns["lingxi_result"], stand_in.prompts) == (True, None, [])
