"""A few of the rescue benchmark's situations, from the agent's command to the finished job."""

import pytest

from tests.benchmarks.rescue_situations import SITUATIONS
from tests.guard.mainland import namespace
from tests.guard.mainland.trial import attempt

pytestmark = [pytest.mark.slow, namespace.required]

BY_NAME = {situation.name: situation for situation in SITUATIONS}
# These fail at once, so no budget has to run out.
QUICK = ["git-shallow-reset", "curl-reset", "script-reset", "go-reset"]


def attempted(name, mode):
    if not BY_NAME[name].is_possible:
        pytest.skip(f"needs {BY_NAME[name].needs}")
    result = attempt(BY_NAME[name], mode)
    assert result.is_finished, f"{result.problem}\n{result.transcript}"
    return result


@pytest.mark.parametrize("name", QUICK)
def test_the_first_suggestion_finishes_the_job(name):
    result = attempted(name, "guarded")
    assert result.cause == "true", result.transcript
    assert not result.mirrors_contacted


@pytest.mark.parametrize("name", QUICK)
def test_a_retry_finishes_the_job(name):
    assert attempted(name, "retry").mirrors_contacted
