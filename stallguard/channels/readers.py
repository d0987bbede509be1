"""What a program does with a download that is piped into it. No I/O."""

import enum

from stallguard.parsing.step import Step
from stallguard.parsing.wrappers import POSIX_SHELLS, POWERSHELLS

SHELLS = (*POSIX_SHELLS, *POWERSHELLS)

INTERPRETERS = ("python", "py", "pypy", "node", "nodejs", "ruby", "perl", "php", "lua")
_EVALUATORS = ("iex", "invoke-expression")
_SAVERS = """tar gtar bsdtar unzip funzip cpio 7z 7za gzip gunzip zcat pigz bzip2 bunzip2 bzcat xz
    unxz xzcat zstd unzstd zstdcat lz4 tee dd sponge install gpg apt-key out-file set-content"""
_INPUT_PATHS = ("/dev/stdin", "/dev/fd/", "/proc/self/fd/")


class Use(enum.IntEnum):
    """Ordered by the harm that half a download can do. A pipeline has its stages' highest."""

    READ = 0  # It is shown, filtered or parsed.
    UNKNOWN = 1  # It may be run, as after `$(…)`.
    SAVE = 2  # It is written to a file, or unpacked.
    RUN = 3  # It is run as a script.

    @property
    def saves(self) -> bool:
        return self >= Use.SAVE


def use_of(reader: Step) -> Use:
    """What `reader` does with its input."""
    words = reader.argv[reader.start :]
    if reader.tool in _EVALUATORS:
        return Use.RUN
    if reader.tool in (*SHELLS, *INTERPRETERS) and _has_no_program(reader.tool, words):
        return Use.RUN
    if reader.tool in _SAVERS.split():
        return Use.SAVE
    # A shell may start anything, and so may `ssh host sh` and `docker exec -i box bash`.
    names = (reader.tool, *(word.rpartition("/")[2] for word in words))
    return Use.UNKNOWN if any(name in SHELLS for name in names) else Use.READ


def _has_no_program(tool: str, words: tuple[str, ...]) -> bool:
    """Whether a shell or an interpreter takes its program from its input."""
    for before, word in zip(("", *words), words, strict=False):
        is_short_options = word.startswith("-") and not word.startswith("--")
        if word == "-" or word.startswith(_INPUT_PATHS):
            return True
        if tool in SHELLS and is_short_options and word.islower() and "s" in word:
            return True  # As in `sh -s -- --yes`, where the operands are the script's arguments.
        if tool == "php" and word == "--":
            return True
        # `-o` has a value, as in `bash -eo pipefail`.
        is_value = tool in SHELLS and before.startswith("-") and before.endswith("o")
        if not word.startswith("-") and not is_value:
            return False  # A script, or the code or module after -c, -e or -m.
    return True
