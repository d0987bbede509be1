"""Situations of the rescue benchmark, from the agent's command to the finished job.

They run at the default budget, since a short one ends a tool before its own timeouts do.
"""

import re
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.benchmarks import rescue_held_out
from tests.benchmarks.rescue_situations import MEDIUM, SITUATIONS
from tests.guard.mainland import namespace
from tests.guard.mainland.trial import attempt
from tests.guard.test_hints import MAX_CHARACTERS

pytestmark = [
    pytest.mark.slow,
    pytest.mark.timeout(900),
    pytest.mark.xdist_group("rescue"),
    namespace.required,
]

BY_NAME = {situation.name: situation for situation in SITUATIONS + rescue_held_out.SITUATIONS}
# Those that wait for the budget come first.
BY_HINT = [
    "npm-create",
    "uv-add-stalls-late",
    "gradlew",
    "npm-github-dependency",
    "pnpm-github-dependency",
    "installer-own-curl",
    "apt",
    "npm-new-lock",
    "git-ssh",
    "git-protocol",
    "proxy-in-variables",
    "proxy-in-git",
    "proxy-in-pip",
    "mirror-forbids-files",
    "mirror-lacks-version",
    "git-logged-in",
    "mirror-limits-rate",
    "installer-blocked",
]
BY_RETRY = [
    "git-pull-merges",
    "one-dead-handshake",
    "one-dead-transfer",
    "file-host-dead",
    "proxy-in-git",
    "installer-blocked",
]
EDITABLE = "03-pip-editable-dead-files"
OTHER_RETRIES = ["cut-at-90", "curl-stalls", "mirror-lies", "git-logged-in", EDITABLE]
# Far more than any of them needs, so that a busy machine fails none.
PATIENCE = 240
START_EVERY = 1.5


@pytest.fixture(scope="module")
def result_of():
    """The runs mostly wait, so they all overlap."""
    wanted = [(name, "guarded") for name in BY_HINT]
    wanted += [(name, "retry") for name in BY_RETRY + OTHER_RETRIES]
    with ThreadPoolExecutor(len(wanted)) as pool:
        runs = {}
        for name, mode in wanted:
            if BY_NAME[name].is_possible:
                runs[name, mode] = pool.submit(attempt, BY_NAME[name], mode, PATIENCE)
                time.sleep(START_EVERY)

    def result(name, mode):
        if (name, mode) not in runs:
            pytest.skip(f"needs {BY_NAME[name].needs}")
        return runs[name, mode].result()

    return result


@pytest.mark.parametrize("name", BY_HINT)
def test_the_first_suggestion_finishes_the_job(result_of, name):
    result = result_of(name, "guarded")
    assert (result.problem, result.cause) == ("", "true"), result.transcript
    assert not result.mirrors_contacted
    assert len(re.sub(r"/\S*/(?=stallguard )", "", result.hint)) < MAX_CHARACTERS


@pytest.mark.parametrize("name", BY_RETRY)
def test_a_retry_finishes_the_job(result_of, name):
    result = result_of(name, "retry")
    assert result.problem == "", result.transcript


def test_a_file_that_is_cut_late_is_resumed(result_of):
    result = result_of("cut-at-90", "retry")
    assert result.problem == "", result.transcript
    assert result.bytes_fetched <= 1.2 * MEDIUM


def test_a_file_whose_resume_stalls_too_is_not_started_again_at_its_source(result_of):
    result = result_of("curl-stalls", "retry")
    assert (result.problem, result.transcript.count("% Total")) == ("", 1), result.transcript


def test_a_dead_file_host_that_the_sample_does_not_lead_to_gets_no_second_run(result_of):
    result = result_of(EDITABLE, "retry")
    assert (result.problem, result.transcript.count("Obtaining file:")) == ("", 2), (
        result.transcript
    )


def test_nothing_is_kept_or_run_from_a_mirror_that_lies(result_of):
    result = result_of("mirror-lies", "retry")
    assert result.problem == "status 124", result.transcript
    assert "different bytes" in result.hint


def test_a_retry_takes_no_mirror_for_a_user_who_is_logged_in(result_of):
    result = result_of("git-logged-in", "retry")
    assert not result.mirrors_contacted
    assert "only if this repository is public" in result.hint
