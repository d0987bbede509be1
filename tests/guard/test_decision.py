"""The rules of the decision, on made-up snapshots at the default budget, one a second."""

import gc
import shlex

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stallguard.channels import identify
from stallguard.detect.decision import Detector, Verdict
from stallguard.detect.protected import must_finish
from stallguard.detect.tracking import Track
from stallguard.sampling import Connection, Reading, Wait
from stallguard.sampling.snapshot import Limits, Process, Snapshot, Watched

BUDGET, RATE = 30, 1024
LIMITS = Limits(BUDGET, RATE)
PIP, CURL = "pip install sample", "curl -O https://a.test/file"
IDLE = Reading(written=0)


def connected(received=0, key=0, listening=True, **fields):
    return Reading(connections=(Connection(key, received),), listening=listening, **fields)


def with_connection(*, saving=False, written=0, listening=True, **fields):
    connection = Connection(0, **{"port": 443, "received": 0, "sent": 500} | fields)
    return Reading(connections=(connection,), saving=saving, written=written, listening=listening)


WAITING = with_connection(phase="waiting")


def verdicts(line, tree, seconds=250, limits=LIMITS, extras=lambda _: {}, **watched):
    """`tree` has (pid, parent, command, reading) for each process. A reading may depend on time."""
    detector = Detector(Watched(line, 1, tuple(shlex.split(tree[0][2])), **watched), limits)
    for now in range(seconds):
        processes = tuple(
            Process(pid, parent, tuple(shlex.split(words)), at(now) if callable(at) else at)
            for pid, parent, words, at in tree
        )
        for verdict in detector.decide(Snapshot(now, processes, **extras(now)), now):
            yield verdict
            if verdict.action == "abort":
                return


def said(line, tree, **options):
    found = verdicts(line, tree, **options)
    return [(each.time, each.action, each.cause) for each in found if each.action != "wait"]


def abort(reading, line=PIP, **options):
    """When and why a command of one process is aborted. None if it never is."""
    found = said(line, [(1, 0, line, reading)], **options)
    return next(((time, cause) for time, action, cause in found if action == "abort"), None)


def source_is_dead(_):
    return {"dead_sources": tuple(range(9))}


def actions(line, tree, **options):
    return [(time, action) for time, action, _ in said(line, tree, **options)]


PROGRESS = {
    "no reply": (lambda t: connected(), (30, "silent")),
    "cut off": (lambda t: connected(min(t, 10) * 10**7), (40, "silent")),
    "keep-alives": (lambda t: connected(t // 5 * 5), (120, "trickle")),
    "just below the rate": (lambda t: connected(t * 1000), (120, "trickle")),
    "just above the rate": (lambda t: connected(t * 1200), None),
    "below the rate, and saved twice": (
        lambda t: connected(t * 700, stored=t * 1400, written=t * 1400),
        (123, "trickle"),  # The first seconds' bytes pass for a handshake, and their file for work.
    ),
    "keep-alives while it unpacks": (
        lambda t: connected(t, stored=t * 9999, written=t * 9999),
        None,
    ),
    "bursts": (lambda t: connected(t // 25 * 40_000), None),
    "handshakes": (lambda t: connected(5000, key=t // 15), (30, "silent")),
    "TLS greetings that a firewall drops": (
        lambda t: Reading(
            written=t // 15 * 1800, connections=(Connection(t // 15, 0, unsent=1500),)
        ),
        (30, "silent"),
    ),
    "output": (lambda t: connected(written=t * 10**6), (30, "silent")),
    "a spinner": (lambda t: connected(cpu=t / 20), (30, "silent")),
    "computing": (lambda t: connected(cpu=t / 2), None),
    "starved of CPU": (lambda t: connected(runnable=True), None),
    "polling on a crowded machine": (lambda t: connected(runnable=t % 10 > 7), (33, "silent")),
    "computing on a crowded machine": (
        lambda t: connected(cpu=t / 10, runnable=t % 10 > 3),
        None,
    ),
    "unpacking": (lambda t: connected(stored=t * 9999, written=t * 9999), None),
    "reading files": (lambda t: connected(loaded=t * 9999, read=1 + t * 9999), None),
    "loading its own code": (lambda t: connected(loaded=t // 29 * 10**6, read=1), (30, "silent")),
    "a log file": (lambda t: connected(stored=t * 4096, written=t * 80), (30, "silent")),
    "a line in the log for each attempt": (
        lambda t: connected(key=(n := t // 15), stored=n * 4096, written=n * 250, logged=n * 250),
        (30, "silent"),
    ),
    "polling a lock": (lambda t: connected(listening=False), None),
    "a whole budget after a lock": (
        lambda t: connected(wait=Wait.LOCK if t < 100 else None),
        (130, "silent"),
    ),
    "a late connection": (lambda t: connected() if t > 28 else Reading(), (59, "silent")),
    "backing off": (lambda t: connected(key=t // 8) if t % 8 < 3 else Reading(), (32, "silent")),
    "its own timeout": (lambda t: connected() if t < 30 else Reading(), (30, "silent")),
    "one slow reply, then a pause": (lambda t: connected() if t < 25 else Reading(), None),
    "small files, a connection each": (
        lambda t: connected(key=t // 2, stored=t * 4096, written=t * 1500),
        None,
    ),
    "sending": (lambda t: Reading(connections=(Connection(0, 0, sent=t * 10**5),)), None),
    "slower than its network": (
        lambda t: Reading(connections=(Connection(0, 10**6, unread=10**5),)),
        None,
    ),
    "no counter at all": (lambda t: connected(None), None),
    "a quiet machine": (lambda t: connected(None, estimate=7), (30, "silent")),
    "some noise": (lambda t: connected(None, estimate=t * 50), (120, "silent")),
    "a busy machine": (lambda t: connected(None, estimate=t * 9999), None),
    "no count, and nothing written": (lambda t: connected(None, written=0), (120, "silent")),
    "no count, and a file that grows": (lambda t: connected(None, written=t * 2000), None),
    "no count, and memory that grows": (
        lambda t: connected(None, written=0, memory=t // 9 * 65536),
        None,
    ),
    "no count, and a progress bar": (lambda t: connected(None, written=t * 200), (120, "silent")),
    "nothing written on a busy machine": (
        lambda t: connected(None, written=0, estimate=t * 10**6),
        (120, "silent"),
    ),
    "a total that does not count": (
        lambda t: connected(None, written=t // 60 * 256_000, estimate=0),
        None,
    ),
}


@pytest.mark.parametrize("case", PROGRESS)
def test_what_counts_as_progress(case):
    reading_at, expected = PROGRESS[case]
    assert abort(reading_at) == expected


def test_a_download_written_in_large_chunks_is_counted_once():
    def reading(t):
        written = 2 * (t * 20_000 // 2**18 * 2**18)
        return connected(t * 20_000, stored=written, written=written)

    assert abort(reading, limits=Limits(BUDGET, 30_000))[1] == "trickle"


@settings(max_examples=25)
@given(st.lists(st.integers(1, BUDGET - 1), min_size=1, max_size=10))
def test_a_download_with_a_budgets_worth_of_bytes_in_every_budget_is_never_aborted(gaps):
    totals = [n * BUDGET * RATE for n, gap in enumerate(gaps) for _ in range(gap)]
    assert abort(lambda t: connected(totals[t]), seconds=len(totals)) is None


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("curl --retry 9 -O http://a.test/a", (30, "silent")),
        ("curl -w '%{http_code}' --retry 9 -O http://a.test/a", (30, "silent")),
        ("npm install", (30, "silent")),
        ("wget -w 99 http://a.test/ http://b.test/", None),
        ("flock lock curl http://a.test/", None),
        ("apt install sample", None),
        ("npx sample", (30, "silent")),
        ("npm create vite", (30, "silent")),
        ("curl --retry 99 --retry-connrefused http://a.test/health", None),
    ],
)
def test_a_tool_that_sleeps_between_attempts_is_stalled_only_if_its_source_is_dead(line, expected):
    assert abort(Reading(offline=True), line, extras=source_is_dead) == expected
    assert said(line, [(1, 0, line, Reading(offline=True))]) == []


def test_a_slow_sample_is_not_taken_for_silence():
    detector = Detector(Watched(PIP, 1), LIMITS)

    def decide(began, ended, received):
        process = Process(1, 0, tuple(PIP.split()), connected(received))
        return detector.decide(Snapshot(began, (process,)), ended)[0].action

    # The count of the third was read at its end, and the fourth follows between two bursts.
    samples = [(0, 0, 0), (1, 1, 10**6), (2, 42, 10**7), (43, 43, 10**7), (72, 72, 10**7)]
    assert [decide(*each) for each in samples] == ["wait"] * 4 + ["abort"]


class TestAToolThatStartsAgain:
    def attempts(self, timeout, resumes=False, last=None):
        """Each attempt receives 9 MB in 3 s, and then nothing until the tool's own timeout."""

        def reading(t):
            attempt, age = divmod(t, timeout + 3)
            received = 3 * 10**6 * (age if attempt == last else min(age, 3))
            size = received + (attempt * 9 * 10**6 if resumes else 0)
            connection = Connection(attempt, received, phase="transfer")
            return Reading(connections=(connection,), listening=True, saving=True, file_size=size)

        return reading

    @pytest.mark.parametrize(("timeout", "when"), [(29, 37), (15, 41), (10, 45)])
    def test_its_silence_adds_up(self, timeout, when):
        assert abort(self.attempts(timeout)) == (when, "silent")

    def test_a_resume_is_progress(self):
        assert abort(self.attempts(15, resumes=True)) is None

    def test_an_attempt_that_comes_further_is_progress(self):
        assert abort(self.attempts(29, last=1), seconds=64 + 20) is None


class TestWaitingOnPurpose:
    NPM, SLOW = "npm ci", "curl --max-time 90 -o r.csv https://a.test/report"
    REFUSED = with_connection(received=5000)
    LARGE = with_connection(received=10**6, phase="transfer")

    @pytest.mark.parametrize("reading", [REFUSED, LARGE])
    def test_npm_after_a_429_runs_on_while_its_source_answers(self, reading):
        def asks_again(t):  # After 10 s, and then sleeps for a minute.
            (first,) = reading.connections
            again = first._replace(received=first.received + 300 * (t >= 10))
            return reading._replace(connections=(again,))

        assert actions(self.NPM, [(1, 0, self.NPM, asks_again)], seconds=71) == []
        assert abort(asks_again, self.NPM, extras=source_is_dead) == (30, "silent")

    def test_npm_that_never_asks_again_is_stalled_after_all(self):
        found = actions(self.NPM, [(1, 0, self.NPM, self.REFUSED)])
        assert found == [(32, "notice"), (120, "abort")]

    def test_a_download_beside_it_does_not_end_the_line(self):
        line = f"{self.NPM} & {CURL}; wait"
        tree = [
            (1, 0, f"sh -c '{line}'", IDLE),
            (2, 1, self.NPM, self.REFUSED),
            (3, 1, CURL, WAITING),
        ]
        assert "abort" not in dict(actions(line, tree, seconds=100)).values()

    def test_a_stated_timeout_covers_the_answer_only(self):
        taken = with_connection(received=5000, phase="waiting")
        assert actions(self.SLOW, [(1, 0, self.SLOW, taken)]) == [(62, "notice"), (90, "abort")]
        assert abort(with_connection(received=300, phase="transfer"), self.SLOW) == (90, "silent")
        assert abort(with_connection(received=10**6), self.SLOW) == (30, "silent")  # HTTP/2
        assert abort(WAITING, self.SLOW) == (30, "silent")  # The TLS greeting has no answer.
        assert abort(self.LARGE, self.SLOW) == (30, "silent")

    @pytest.mark.parametrize(
        ("line", "expected"),
        [
            ("curl https://a.test/job/7/console", []),
            ("curl https://a.test/build.txt", []),
            ("curl https://a.test/job/7/console > log", []),
            ("curl https://a.test/a.tgz > a.tgz", [(30, "notice"), (120, "abort")]),
        ],
    )
    def test_a_printed_log_may_come_a_line_at_a_time(self, line, expected):
        tree = [(1, 0, line.partition(" >")[0], lambda t: connected(t * 40))]
        assert actions(line, tree) == expected

    def test_a_question_gets_a_notice_and_no_abort(self):
        tree = [(1, 0, "npm exec cowsay", Reading(wait=Wait.INPUT))]
        assert said("npx cowsay", tree) == [(30, "notice", "question")]

    @pytest.mark.parametrize("received", [None, 300, 10**6])
    def test_where_a_lock_does_not_show_an_idle_connection_is_no_stall(self, received):
        idle = with_connection(received=received, listening=None)
        assert abort(idle) is None
        assert abort(idle._replace(saving=True))
        assert abort(idle, extras=source_is_dead)


def test_peers_outlast_their_sockets_and_the_unanswered_one_comes_first():
    index = Connection(0, 10**5, phase="transfer", address="index", port=443)
    files = Connection(1, 0, phase="connecting", address="files", port=443)
    tree = [(1, 0, PIP, lambda t: Reading(connections=(index, files) if t < 3 else ()))]
    *_, last = verdicts(PIP, tree, seconds=6)
    assert last.peers == (("files", 443), ("index", 443))


class TestNotices:
    def alone(self, reading):
        return said(PIP, [(1, 0, PIP, reading)])

    def test_a_trickle_is_noticed_after_one_budget(self):
        found = self.alone(lambda t: connected(t * 20))
        assert found == [(30, "notice", "trickle"), (120, "abort", "trickle")]

    @pytest.mark.parametrize("last_byte", [1, 5, 14])
    def test_none_comes_just_before_an_abort(self, last_byte):
        found = self.alone(lambda t: connected(20_000 + 20 * min(t, last_byte)))
        assert found == [(BUDGET + last_byte, "abort", "silent")]

    def test_a_crawl_gets_one_notice_with_its_rate(self):
        tree = [(1, 0, PIP, lambda t: connected(t * 20_000))]
        (notice,) = [each for each in verdicts(PIP, tree) if each.action != "wait"]
        assert (notice.time, notice.action, notice.cause) == (30, "notice", "crawl")
        assert notice.rate == 20_000

    def test_a_crawl_after_a_fast_start_is_noticed_a_budget_later(self):
        found = self.alone(lambda t: connected(min(t, 10) * 10**7 + t * 20_000))
        assert found == [(40, "notice", "crawl")]

    @pytest.mark.parametrize(
        "reading",
        [
            pytest.param(lambda t: connected(t * 150_000), id="fast enough"),
            pytest.param(lambda t: connected(t * 20_000, cpu=t), id="resolving versions"),
            pytest.param(lambda t: connected(max(0, t - 29) ** 2 * 10**5), id="a slow first byte"),
            pytest.param(
                lambda t: Reading(connections=(Connection(0, t * 20_000, unread=10**5),)),
                id="limited on purpose",
            ),
        ],
    )
    def test_what_is_no_crawl(self, reading):
        assert self.alone(reading) == []

    @pytest.mark.parametrize(
        ("reading", "expected"),
        [
            pytest.param(WAITING, [(30, "notice")], id="no reply"),
            pytest.param(with_connection(received=10**6, saving=True), [(30, "notice")], id="cut"),
            pytest.param(with_connection(received=10**6), [], id="an idle connection"),
            pytest.param(with_connection(phase="waiting", sent=9000), [], id="a call to a model"),
            pytest.param(with_connection(phase="waiting", port=8000), [], id="a local service"),
            pytest.param(
                lambda t: with_connection(phase="waiting", received=5000 + t // 15 * 40),
                [],
                id="events",
            ),
            pytest.param(with_connection(received=None), [(120, "notice")], id="no count"),
        ],
    )
    def test_a_programs_own_connection(self, reading, expected):
        assert actions("python train.py", [(1, 0, "python train.py", reading)]) == expected

    def test_a_cut_off_download_is_not_first_called_a_crawl(self):
        assert self.alone(lambda t: connected(min(t, 2) * 50_000)) == [(32, "abort", "silent")]


class TestPrompts:
    GIT = "git clone https://a.test/b.git"

    def prompt(self, person, reading=lambda t: connected(wait=Wait.PROMPT), budget=BUDGET):
        limits = Limits(budget, RATE)
        return actions(self.GIT, [(1, 0, self.GIT, reading)], person=person, limits=limits)

    def test_it_is_aborted_at_once_if_nobody_can_answer(self):
        assert self.prompt("none") == [(30, "abort")]

    def test_an_agents_terminal_gets_a_notice_and_later_its_turn_back(self):
        assert self.prompt("likely") == [(32, "notice"), (120, "abort")]

    def test_a_person_has_two_minutes_whatever_the_budget(self):
        assert self.prompt("likely", budget=2)[-1] == (120, "abort")

    def test_each_new_question_starts_the_time_again(self):
        def reading(t):
            return connected(wait=Wait.PROMPT, written=40 if t < 100 else 80)

        assert self.prompt("likely", reading)[-1] == (220, "abort")


class TestInstallScripts:
    def ending(self, reading, script="node install.js", line="npm ci", beside=IDLE, **options):
        tree = [
            (1, 0, line, IDLE),
            (2, 1, f"sh -c '{script}'", IDLE),
            (3, 2, script, reading),
            (4, 1, "sh -c 'node build.js'", beside),
        ]
        return actions(line, tree, **options)

    @pytest.mark.parametrize(
        "reading",
        [
            pytest.param(WAITING, id="no reply"),
            pytest.param(with_connection(phase="connecting", port=8081), id="connecting"),
            pytest.param(with_connection(phase="waiting", port=50123), id="on any port"),
            pytest.param(with_connection(received=10**6, written=10**6, saving=True), id="cut off"),
            pytest.param(with_connection(received=10**6, is_being_read=True), id="into memory"),
        ],
    )
    def test_a_stalled_download_is_aborted(self, reading):
        assert self.ending(reading) == [(30, "abort")]

    @pytest.mark.parametrize(
        "reading",
        [
            pytest.param(with_connection(received=10**6), id="a large reply in memory"),
            pytest.param(
                with_connection(received=10**6, saving=True)._replace(file_size=0),
                id="another file",
            ),
            pytest.param(with_connection(received=5000, sent=800), id="a short reply, or tickets"),
            pytest.param(
                with_connection(phase="waiting", port=7890, local=True), id="a local port"
            ),
        ],
    )
    def test_what_may_be_idle_is_aborted_only_if_its_source_is_dead(self, reading):
        assert self.ending(reading) == [(32, "notice")]
        assert self.ending(reading, extras=source_is_dead) == [(30, "abort")]

    @pytest.mark.parametrize(
        "reading",
        [
            pytest.param(with_connection(received=10**6, written=10**6), id="an idle connection"),
            pytest.param(with_connection(phase="transfer", received=300), id="a short reply"),
            pytest.param(with_connection(received=1500, sent=200), id="two short replies"),
            pytest.param(with_connection(phase="waiting", port=5432), id="a migration"),
            pytest.param(with_connection(phase="connecting", port=3306), id="a database's host"),
            pytest.param(
                with_connection(phase="waiting", port=49153, received=400), id="a container's"
            ),
            pytest.param(with_connection(phase="waiting", sent=10**6), id="an upload"),
            pytest.param(with_connection(phase="waiting", listening=False), id="asleep"),
        ],
    )
    def test_other_uses_of_the_network_are_left_alone(self, reading):
        assert self.ending(reading) == []

    def test_the_abort_waits_for_other_work(self):
        found = self.ending(WAITING, beside=lambda t: Reading(cpu=min(t, 100)))
        assert found == [(30, "notice"), (130, "abort")]

    def test_no_notice_comes_if_the_other_work_ended_early(self):
        assert self.ending(WAITING, beside=lambda t: Reading(cpu=min(t, 9))) == [(39, "abort")]

    @pytest.mark.parametrize(
        "options",
        [
            {"line": "npm test"},
            {"line": "npm install-test"},
            {"script": "jest"},
            {"script": "node smoke.test.js"},
            {"script": "node cli.js migrate"},
        ],
        ids=str,
    )
    def test_a_test_or_a_migration_is_never_aborted(self, options):
        assert self.ending(WAITING, **options) == [(30, "notice")]

    def test_an_installer_that_restarts_its_script_does_not_restart_the_clock(self):
        def tree(t):
            attempt = 10 + t // 20
            reading = WAITING._replace(connections=(WAITING.connections[0]._replace(key=attempt),))
            script = [] if t % 20 == 19 else [Process(attempt, 1, ("node", "get.js"), reading)]
            reaped = (t + 1) // 20 * 10**6  # What its ended children wrote counts as its own.
            npm = Process(1, 0, ("npm", "ci"), Reading(written=reaped, stored=reaped))
            return Snapshot(t, (npm, *script))

        detector = Detector(Watched("npm ci", 1), LIMITS)
        found = [
            v.time for t in range(35) for v in detector.decide(tree(t), t) if v.action != "wait"
        ]
        assert found == [30]

    def test_the_cap_applies(self):
        def reading(t):
            return with_connection(received=t * 10**6, saving=True)

        tree = [(1, 0, "npm ci", IDLE), (2, 1, "node install.js", reading)]
        ((time, _, cause),) = said("npm ci", tree, limits=Limits(BUDGET, RATE, cap=60))
        assert (time, cause) == (60, "cap")


class TestScopes:
    def ended(self, line, *below):
        """The command of the outermost process that an abort ends; "all" for the whole command."""
        commands = [f"bash -c {shlex.quote(line)}", *below]
        tree = [(n + 1, n, each, IDLE) for n, each in enumerate(commands)]
        tree[-1] = (*tree[-1][:3], WAITING)
        for verdict in verdicts(line, tree, seconds=200):
            if verdict.action == "abort":
                return shlex.join(verdict.scope.members[0].argv) if verdict.scope.targets else "all"
        return None

    @pytest.mark.parametrize(
        ("line", "below", "expected"),
        [
            (f"{CURL}; make", [CURL], "all"),
            ("cargo build; make", ["cargo build"], "all"),
            ("./setup.sh; make", ["sh ./setup.sh", CURL], CURL),
            ("./get.sh; make", ["sh ./get.sh https://a.test", CURL], CURL),
            ("./setup.sh; make", ["sh ./setup.sh", "npm ci", "node install.js"], "npm ci"),
            ("./setup.sh; make", ["sh ./setup.sh", "curl https://a.test/"], "sh ./setup.sh"),
            ("python a.py; make", ["python a.py", "curl https://a.test/"], "curl https://a.test/"),
            ("python a.py; make", ["python a.py"], None),
            ("npm ci; make", ["npm ci", "node .bin/prisma migrate deploy", "schema-engine"], None),
            ("cargo run; make", ["cargo run", "target/app", CURL], None),
            ("make test; make", ["make test", "sh -c x", CURL], None),
            ("./test-all.sh; make", ["sh ./test-all.sh", CURL], None),
            ("bash setup.sh --skip-tests", ["bash setup.sh --skip-tests", CURL], CURL),
            ("make checkout", ["make checkout", "sh -c x", CURL], CURL),
            ("cargo test; make", ["cargo test"], "all"),
            ("node --test; make", ["node --test", "node a.js", CURL], None),
            ("git commit; make", ["git commit", "sh .git/hooks/pre-commit", PIP], None),
            ("mvn spring-boot:run; make", ["mvn spring-boot:run"], None),
            ("mvn flyway:migrate; make", ["mvn flyway:migrate"], None),
        ],
    )
    def test_what_an_abort_ends(self, line, below, expected):
        assert self.ended(line, *below) == expected

    @pytest.mark.parametrize(
        "line",
        [
            *("pytest -x", "python -u -m unittest", "go test ./...", "dotnet test", "npm t"),
            *(
                "npm run test:unit",
                "yarn e2e",
                "playwright test",
                "make -j4 check",
                "make unit-test",
            ),
            *("bash -e run_tests.sh", "./ci.sh test", "ruby bin/rails test", "node --x a.spec.js"),
            *("python manage.py test", "/tmp/go-build/app.test", "git push", "npm publish"),
        ],
    )
    def test_tests_and_writes_must_finish(self, line):
        assert must_finish(identify(shlex.split(line)))

    @pytest.mark.parametrize(
        "line",
        [
            *("bash setup.sh --skip-tests", "sh setup.sh no-tests", "sh /home/test/setup.sh"),
            *(
                "make checkout",
                "make SKIP_TESTS=1",
                "make testdata",
                "make -C tests",
                "tee test.log",
            ),
            *(
                "pip install test",
                "sh get.sh latest",
                "bwrap --chdir /test sh",
                "sh -c 'test -f a'",
            ),
        ],
    )
    def test_what_only_sounds_like_a_test(self, line):
        assert not must_finish(identify(shlex.split(line)))

    def test_a_download_with_a_guard_of_its_own_is_left_to_it(self):
        detector = Detector(Watched(CURL, 1), LIMITS)
        process = Process(1, 0, tuple(CURL.split()), WAITING, has_own_guard=True)
        assert [detector.decide(Snapshot(t, (process,)), t) for t in (0, 99)] == [[], []]


class TestAnAgent:
    """Process 1 is the agent. Its name would make a command's downloads part of a test."""

    AGENT = Process(1, 0, ("uv", "run", "test_agent.py"), is_agent=True)
    PRINTS = "curl https://a.test/get.sh"

    def detector(self):
        return Detector(Watched(list(self.AGENT.argv), 1, platform="linux", is_agent=True), LIMITS)

    def said(self, *tree, readers=None):
        detector, processes = self.detector(), [self.AGENT]
        for pid, parent, words, reading in tree:
            argv = tuple(shlex.split(words))
            processes.append(Process(pid, parent, argv, reading, readers=readers))
        found = (v for t in range(40) for v in detector.decide(Snapshot(t, tuple(processes)), t))
        return [
            (each.time, [m.pid for m in each.scope.members] if each.action == "abort" else "notice")
            for each in found
            if each.action != "wait"
        ]

    def test_only_the_stalled_tool_ends_whatever_else_the_agent_does(self):
        line = [(2, 1, f"bash -c '{PIP}; make'", IDLE), (3, 2, PIP, WAITING)]
        others = [(4, 1, "pytest", Reading(runnable=True)), (5, 1, "git push", WAITING)]
        assert self.said(*line, *others) == [(30, [3])]

    def test_a_pipes_readers_end_with_it(self):
        tree = [(2, 1, "bash", IDLE), (3, 2, self.PRINTS, WAITING), (4, 2, "sh", IDLE)]
        assert self.said(*tree, readers=(4,)) == [(30, [3, 4])]
        assert self.said(*tree, readers=(1,)) == [(30, [3])]
        assert self.said(*tree, readers=None) == [(30, [2, 3, 4])]
        assert self.said(*tree, (5, 4, "sleep 99", IDLE), readers=(4,)) == [(30, "notice")]

    def test_a_tests_download_and_an_orphans_get_a_notice(self):
        assert self.said((2, 1, "pytest", IDLE), (3, 2, PIP, WAITING)) == [(30, "notice")]
        assert self.said((3, 77, PIP, WAITING)) == [(30, "notice")]

    def test_nothing_is_kept_of_downloads_that_have_ended(self):
        detector = self.detector()

        def size_after(pids):
            for pid in pids:
                curl = Process(pid, 1, ("curl", "-O", f"https://{pid}.test/a"), WAITING)
                for now in (pid * 60, pid * 60 + 30):
                    (verdict,) = detector.decide(Snapshot(now, (self.AGENT, curl)), now)
                assert verdict.action == "abort"
            gc.collect()
            return sum(isinstance(each, Track | Verdict) for each in gc.get_objects())

        assert size_after(range(10, 20)) >= size_after(range(20, 200))


@pytest.mark.parametrize(("cores", "expected"), [(0, [(30, "abort")]), (1, [])])
def test_a_python_tools_process_pool_counts_only_while_it_works(cores, expected):
    line, pool = "conda install -y a", "python -c 'from multiprocessing.spawn import spawn_main'"
    tree = [(1, 0, line, WAITING), (2, 1, pool, lambda t: Reading(cpu=t * cores, written=0))]
    assert actions(line, tree) == expected


class TestAnEarlyEnd:
    def offers(self, reading, beside=IDLE):
        line = f"make & {PIP}"
        tree = [(1, 0, f"bash -c '{line}'", IDLE), (2, 1, "make", beside), (3, 1, PIP, reading)]
        found = verdicts(line, tree, seconds=10)
        return [(each.time, each.cause) for each in found if each.may_end_early][:1]

    def test_silence_a_back_off_and_a_crawl_are_offered(self):
        assert self.offers(connected()) == [(1, "silent")]
        assert self.offers(IDLE) == [(1, "silent")]
        assert self.offers(lambda t: connected(t * 20_000)) == [(3, "crawl")]

    def test_nothing_is_offered_unless_an_abort_would_be_safe(self):
        assert self.offers(lambda t: connected(t * 10**6)) == []
        assert self.offers(connected(wait=Wait.LOCK)) == []
        assert self.offers(connected(), beside=lambda t: Reading(cpu=t)) == []


class TestOtherSystemsTrees:
    def test_git_bash_leaves_dead_parent_ids(self):
        line = f"cd a && {CURL}"
        bash = f"'C:/Program Files/Git/usr/bin/bash.exe' -c '{line}'"
        tree = [(1, 0, bash, IDLE), (9, 8, CURL.replace("curl", "curl.exe"), connected())]
        assert actions(line, tree, platform="win32") == [(30, "abort")]
        assert actions(line, tree, platform="linux") == [(30, "notice")]

    @pytest.mark.parametrize("tool", ["conda", "pip"])
    def test_condas_launchers_start_a_script(self, tool):
        line = f"{tool} install numpy"
        tree = [
            (1, 0, f"powershell.exe -NoProfile -Command '{line}'", IDLE),
            (2, 1, "conhost.exe 0x4", IDLE),
            (3, 1, f"'C:\\conda\\Scripts\\{tool}.exe' install numpy", IDLE),
            (4, 3, f"python.exe 'C:\\conda\\Scripts\\{tool}-script.py' install numpy", connected()),
        ]
        *_, last = verdicts(line, tree, platform="win32", dialect="powershell")
        assert (last.time, last.action, last.scope.targets) == (30, "abort", None)

    def test_a_batch_file_starts_npm(self):
        tree = [
            (1, 0, "powershell.exe -Command 'npm ci'", IDLE),
            (2, 1, "cmd.exe /c 'C:\\node\\npm.cmd' ci", IDLE),
            (3, 2, "node.exe 'C:\\node\\node_modules\\npm\\bin\\npm-cli.js' ci", IDLE),
            (4, 3, "cmd.exe /d /s /c node install.js", IDLE),
            (5, 4, "node.exe install.js", with_connection(received=None, listening=None)),
        ]
        found = actions(
            "npm ci", tree, platform="win32", dialect="powershell", extras=source_is_dead
        )
        assert found == [(30, "abort")]

    @pytest.mark.parametrize(
        ("line", "platform", "rate", "expected"),
        [
            ("podman pull a", "darwin", 10**6, None),
            ("podman pull a", "win32", 10**6, None),
            ("podman pull a", "darwin", 0, (30, "silent")),
            ("podman pull a", "linux", 10**6, (30, "silent")),
            ("docker pull a", "linux", 10**6, None),
            ("docker pull a", "linux", 0, (30, "silent")),
        ],
    )
    def test_a_daemons_client_goes_by_the_machines_total(self, line, platform, rate, expected):
        options = {"platform": platform, "extras": lambda t: {"machine_bytes": t * rate}}
        assert abort(connected(900), line, **options) == expected

    @pytest.mark.parametrize(
        "line", ["curl https://a.test/a", "curl -o /dev/null https://a.test/a"]
    )
    def test_on_macos_an_uncounted_download_that_saves_no_file_gets_only_a_notice(self, line):
        tree = [(1, 0, line, connected(None, written=0))]
        assert actions(line, tree, platform="darwin") == [(30, "notice")]

    def test_a_gradle_daemon_outside_the_tree_gets_a_notice(self):
        reading = with_connection(port=39843, received=543, sent=3493)
        assert actions("gradle build", [(1, 0, "gradle build", reading)]) == [(30, "notice")]

    def test_a_menu_that_does_not_show_is_no_stall(self):
        assert abort(with_connection(received=5000, listening=None), "npx sample") is None
        assert abort(Reading(offline=True), "npx sample") is None

    @pytest.mark.parametrize("received", [None, 5000])
    def test_a_pipes_idle_reader_is_no_stall(self, received):
        reading = with_connection(received=received, listening=None)
        assert abort(reading, "curl https://a.test/a.tgz", platform="win32") is None

    def test_a_cmdlet_is_aborted_only_if_its_shell_has_not_gone_on(self):
        def ending(line, reading):
            tree = [(1, 0, f"pwsh -Command '{line}'", reading)]
            return actions(line, tree, platform="win32", dialect="powershell")

        get = "iwr https://a.test/a -OutFile a"
        cut = with_connection(received=10**6, listening=None, saving=True)
        assert ending(get, cut) == [(30, "abort")]
        assert ending(f"{get}; Start-Sleep 99", cut) == [(30, "notice")]
        assert ending(f"{get}; Start-Sleep 99", WAITING) == [(30, "abort")]
