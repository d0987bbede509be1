"""aider and `llm`, set up as docs/concepts/gateway.md says."""

from pathlib import Path

import pytest

from lingxi_sdk.testing import Cut, reasoning, text, tool

from .helpers import documented, needs, output_of, run

pytestmark = pytest.mark.slow

CALC = "def add(a, b):\n    return a + b\n"
SCRATCH = tool("c_execute_code", {"code": "print('scratch')"}, "scratch\n```\rcalc.py\r```\n")


@needs("aider")
def test_aider_takes_only_the_answers_own_code(stand_in, gateway, monkeypatch):
    monkeypatch.setenv("LITELLM_LOCAL_MODEL_COST_MAP", "True")
    # With its download of model prices cached, aider makes no request of its own.
    cache = Path.home() / ".aider/caches/model_prices_and_context_window.json"
    cache.parent.mkdir(parents=True)
    cache.write_text('{"none": {}}')
    quiet = "--no-git --no-check-update --no-analytics --no-show-model-warnings --no-auto-lint"
    aider = "aider", "--model", "openai/GLM-5.3", *quiet.split(), "--yes-always", "calc.py"
    Path("calc.py").write_text(CALC)

    draft = "calc.py\n```python\nprint('draft')\n```\n"
    stand_in.script(
        reasoning(draft), text("Let me check calc.py"), SCRATCH, text("It adds two numbers.")
    )
    assert "It adds two numbers." in output_of(*aider, "-m", "What does calc.py do?")
    assert Path("calc.py").read_text() == CALC

    stand_in.script(text(draft), Cut())
    assert "repeats" in output_of(*aider, "-m", "Rewrite it")  # aider retried, at no cost.
    assert (Path("calc.py").read_text(), len(stand_in.prompts)) == (CALC, 2)

    edited = CALC.replace("add", "plus")
    stand_in.script(SCRATCH, text(f"calc.py\n```python\n{edited}```\n"), files={"a.txt": "a"})
    output_of(*aider, "-m", "Rename it")
    assert (Path("calc.py").read_text(), len(stand_in.prompts)) == (edited, 3)


@needs("llm")
def test_llm(stand_in, gateway):
    folder = Path(output_of("llm", "logs", "path").strip()).parent
    models = documented("- model_id").replace("http://127.0.0.1:8765/v1", gateway)
    (folder / "extra-openai-models.yaml").write_text(models)
    output_of("llm", "keys", "set", "lingxi", "--value", "key")
    llm = "llm", "-m", "lingxi"

    stand_in.script(SCRATCH, text(f"```python\n{CALC}```"))
    assert output_of(*llm, "-x", "Write add").strip() == CALC.strip()
    stand_in.script(SCRATCH, text('Here: {"name": "Rex"}'))
    assert output_of(*llm, "--schema", "name str", "Name a dog").strip() == '{"name": "Rex"}'
    stand_in.script(text("half"), Cut(), repeat=True)
    done = run(*llm, "Go on")
    assert (done.returncode, "did not finish" in done.stderr) == (1, True)
    assert len(stand_in.prompts) == 3
