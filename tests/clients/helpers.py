import json
import re
import shutil
import subprocess

import pytest

from ..sdk.helpers import ROOT


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"needs {program}")


def run(*command, input="", **options):
    options |= {"capture_output": True, "encoding": "utf-8", "timeout": 100}
    return subprocess.run(command, input=input, **options)


def output_of(*command, **options):
    done = run(*command, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def code_blocks(markdown):
    return re.findall(r"^```\w+\n(.*?)^```", markdown, re.M | re.S)


def documented(start):
    """The block of the gateway's page that starts so. Tests use the settings that users copy."""
    blocks = code_blocks((ROOT / "docs/concepts/gateway.md").read_text("utf-8"))
    [block] = [block for block in blocks if block.startswith(start)]
    return block


def tool_results(prompt):
    return re.findall(r"<tool_result .*?>\n(.*?)</tool_result>", prompt["text"], re.S)


def tool_call(name, /, **arguments):
    return f"<tool_call>{json.dumps({'name': name, 'arguments': arguments})}</tool_call>"
