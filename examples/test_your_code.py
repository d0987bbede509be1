"""Test code that calls Lingxi, with no account: pytest test_your_code.py"""

import pytest

from lingxi_sdk import Lingxi, TransportError
from lingxi_sdk.testing import Cut, text


def title_for(article):
    return Lingxi().ask(f"Give a title for: {article}", output_dir=None).text.strip('"')


def test_quotes_are_removed(lingxi_stand_in):
    lingxi_stand_in.script(text('"Sorting, ', 'explained"'))
    assert title_for("merge sort") == "Sorting, explained"
    assert "merge sort" in lingxi_stand_in.prompts[0]["text"]


def test_half_a_title_is_not_used(lingxi_stand_in):
    lingxi_stand_in.script(text('"Sorting, '), Cut())
    with pytest.raises(TransportError):
        title_for("merge sort")
