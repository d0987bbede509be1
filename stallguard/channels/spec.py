"""The record that a channel module exports. Generic code knows an ecosystem only through it.

Every field has a safe default: no download, no mirror and no retry. Shims load this module and
the channels before each download starts, so they import nothing slow and compile no pattern.
"""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from stallguard.parsing.arguments import Arguments, Style
from stallguard.parsing.step import Role, Step

if TYPE_CHECKING:
    from stallguard.channels.context import Context
    from stallguard.channels.source import Source, Switch

# A folder on PATH that holds this file contains shims, and never a real tool.
SHIM_MARKER = ".stallguard-shims"
# An abort adds this to the name of a file that it has cut off.
PARTIAL_SUFFIX = ".partial"

Test = Callable[[Step], bool]
# The key of something that is said to an agent, for `locales.text`.
Text = str


def always(*arguments: object) -> bool:
    return True


def never(*arguments: object) -> bool:
    return False


def only_downloads(step: Step, *children: Step) -> bool:
    return step.role is Role.DOWNLOAD and not step.runs


class Intent(NamedTuple):
    """What a call means to do, as far as its arguments tell."""

    role: Role
    verb: str = ""
    runs: bool = False
    url: str | None = None
    saved: bool = False  # See `Step.saved`. It is there for `refine` to read.


class Syntax(NamedTuple):
    """How a program's arguments tell what it does.

    The first seven fields hold patterns, separated by commas. `mod download` matches arguments
    whose operands begin with those words, `*` stands for any operand and `.` for none at all.
    `remote add -f|--fetch` also needs one of those options. The most exact pattern wins.
    """

    downloads: str = ""
    runs: str = ""  # Downloads a program and runs it.
    builds: str = ""  # May download on the way.
    launches: str = ""  # As `builds`, but the words that follow are another command.
    writes: str = ""  # Must never be interrupted.
    local: str = ""  # Exceptions to a shorter pattern.
    scripts: str = ""  # The words that follow are a shell script.
    valued: str = ""  # Options that take a value.
    idle: str = "-h"  # Options that keep it off the network, besides --help and --version.
    offline: str = ""  # Variables that do the same: NAME if it is set to true, or NAME=value.
    source: str = ""  # Options and variables that name its source, strongest first.
    extra: str = ""  # Options that name further sources, or a package by its URL.
    abbreviated: str = ""  # Options of which it accepts any beginning, as in --reg for --registry.
    style: Style = "getopt"
    selector: str = ""  # A first operand that starts with this is not the verb: `cargo +nightly`.
    # Corrects the intent where verbs are not enough. It gets the arguments after the verb.
    refine: Callable[[Intent, Arguments], Intent] | None = None


class Tool(NamedTuple):
    """One program. Relatives may share a `Syntax`, but each states its own behaviour."""

    names: str  # As users type them, separated by spaces.
    syntax: Syntax = Syntax()
    aliases: str = ""  # The scripts, modules and classes under which its process runs.
    python: bool = False  # It is a Python program, which a virtualenv can put ahead of the shims.
    # The name of another tool that these arguments are really meant for.
    stands_for: Callable[[Sequence[str]], str | None] | None = None
    is_shell_code: bool = False  # It is a shell function or script, and other tools fetch for it.
    via_runner: bool = False  # A runner often fetches it first, and its `sources` allow for that.
    activates: Test = never  # This call sets up its shell for later commands.
    has_title: bool = False  # Its process overwrites its arguments with one string.

    # For the decision to abort.
    stop_signal: str = "SIGTERM"  # The signal after which it cleans up.
    output_is_file: bool = False  # It fetches the URL that it is given, perhaps to stdout.
    prints_file: Test = never  # This call writes the fetched file to stdout.
    log_options: str = ""  # Options that name a log, and not the download.
    resume_options: str = ""  # With one of these, a cut file stays, so that it can be resumed.
    prompts_on_stdin: bool = False  # If it reads stdin while connected, it is asking for a login.
    asks_to_proceed: bool = False  # Otherwise it asks for consent there, which --yes would give.
    # The seconds that it was told to wait for an answer.
    timeout: Callable[[Step], float] = lambda step: 0
    may_stream: Test = never  # Its reply may be a log, which rightly comes a line at a time.
    idle_seconds: float = 0  # How long it may sleep after a 429 with its connection still open.
    buffers: bool = False  # It may be mid-file although it has no file open.
    pauses: Test = never  # It was told to sleep between requests, or to limit its rate.
    backs_off: Test = never  # If it is idle and unconnected, it can only be about to try again.
    # Of a step and a value of sys.platform: a process outside its tree does the downloading.
    daemon: Callable[[Step, str], bool] = never
    fetches: Test = never  # Of a build: a web connection of its own process is surely a download.
    # Of a step and its child: the child is an install or build script, and no test or program.
    runs_script: Callable[[Step, Step], bool] = never
    child_variables: str = ""  # Variables of the child that `runs_script` reads. Never a secret.
    is_test: Test = never  # It runs tests, although no verb or target of it says `test`.
    # Its settings files make it an upload, which is never aborted either.
    sends: "Callable[[Context], bool]" = never

    # For hints. `sources` lists where the step may be downloading from, likeliest first.
    sources: "Callable[[Context], Sequence[Source]] | None" = None
    # Names of a project file, without one of which this step fails before it uses the network.
    needs: Callable[[Step], str] = lambda step: ""
    cleanup: Text = "hints.cleanup.cached"  # What an abort leaves behind.

    # For retries.
    retry: "Callable[[Context], bool]" = never  # Whether it is safe to run the step again.
    network_statuses: tuple[int, ...] = ()  # Exit statuses that always mean a network failure.
    # Removes what an interrupted run has left in the way of the next. False if it cannot.
    clear_way: "Callable[[Context], bool]" = always
    # The command that finishes an interrupted run, if running it again would not.
    resume: "Callable[[Context], Switch | None]" = lambda context: None
    saved_file: Callable[[Step], str | None] | None = None  # The one file that it writes.
    # Of a build or a runner that has failed: it had downloads left, so its program never started.
    was_fetching: "Callable[[Context], bool]" = never
    numbers_copies: Test = never  # If its file's name is taken, it saves to NAME.1, NAME.2 and on.
    lock_files: str = ""  # Names of project files in which a mirror's address could end up.


class Upstream(NamedTuple):
    """A public source and its mirrors. `key` is its name under `mirrors` in config.json."""

    key: str
    public: Sequence[str]  # URL prefixes under which it is published, the usual one first.
    mirrors: tuple[str, ...] = ()  # The catalogue. See `Mirror` for {url}, {host} and {path}.
    known_mirrors: tuple[str, ...] = ()  # Others that users configure. They are never offered.
    # Hosts of other public sources. A tool that asks these too is not asking for private names.
    neighbours: Sequence[str] = ()
    folder_of: Callable[[str], str] = lambda prefix: ""  # Where a public prefix lies on a mirror.
    pattern: str = ""  # If set, only addresses in which this pattern is found are mirrored.
    any_tool: bool = True  # Its mirrors serve these addresses to other channels' tools too.
    # The layouts to try for a user's mirror that names no field, given its URL and the source's.
    layouts: Callable[[str, str], Sequence[str]] | None = None
    # How installers are told of a mirror. See `source.variables`.
    variables: tuple[str, ...] = ()
    # Its mirrors are proxies that nobody answers for, and that can change what they serve.
    has_proxies: bool = False
    # The URL prefixes to which it sends downloads, on hosts of their own.
    file_hosts: Sequence[str] = ()

    # For probes.
    example: str = ""  # A source that every mirror has. By default the first public prefix.
    sample: str = ""  # Something small, as a path from the source.
    serves_html: bool = False  # Otherwise a web page in reply is a parked domain or a login page.
    ok_statuses: tuple[int, ...] = (200,)


class Channel(NamedTuple):
    """All that is known of one ecosystem."""

    name: str | None
    tools: tuple[Tool, ...]
    upstreams: tuple[Upstream, ...] = ()
    variables: str = ""  # A pattern for the start of the names of variables that its tools read.
    is_helper: Test = never  # This process only moves bytes for the downloader that started it.
    relays: Test = never  # A helper that may pass the bytes on without a socket of its own.
    asks: Test = never  # This process asks for a password.
    # Sources of a process that is no known tool, such as a package's install script.
    script_sources: "Callable[[Context], Sequence[Source]] | None" = None
