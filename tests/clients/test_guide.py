"""The parts of the coding agents' guide that need no agent."""

import re

from lingxi_sdk.testing import text

from ..sdk.call_forms import glm
from ..sdk.helpers import A_TOOL
from . import guide
from .helpers import code_blocks, needs


@needs("bash")
def test_the_last_line_of_the_first_check_names_the_syntax(stand_in):
    stand_in.script(A_TOOL, text(glm("show_number", {"number": 42})), files={"doctor.txt": "42"})
    [command] = code_blocks(guide.section("Before you start"))
    assert "in the GLM syntax" in guide.shell(command).stdout.splitlines()[-1]


def test_the_chinese_guide_has_the_same_recipes():
    english, chinese = (
        [re.sub('"[^"]*old.py[^"]*"', "TASK", one) for one in code_blocks(page.read_text("utf-8"))]
        for page in (guide.GUIDE, guide.GUIDE.with_suffix(".zh-CN.md"))
    )
    assert english == chinese != []
