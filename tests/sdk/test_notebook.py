import nbformat
from nbclient import NotebookClient

from lingxi_sdk.testing import Pause, text

from .helpers import ROOT, wait_for


def page(cell):
    [output] = [output for output in cell.outputs if "data" in output]
    return output.data["text/html"]


def test_the_example_runs_in_a_real_kernel():
    notebook = nbformat.read(ROOT / "examples/notebook.ipynb", 4)
    NotebookClient(notebook).execute()
    asked, streamed, magic = map(page, [cell for cell in notebook.cells if cell.get("outputs")])
    assert "<details" in asked
    assert '<img src="data:image/svg+xml' in asked
    assert "<strong>" in streamed
    assert "⏳" not in streamed + magic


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
