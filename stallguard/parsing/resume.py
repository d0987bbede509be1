"""Cut a line at a step, so that it can go on from there without running anything twice."""

import os
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tree_sitter import Node

from stallguard.channels import Step, identify
from stallguard.parsing import posix, powershell
from stallguard.parsing.syntax import Scope, encode

MAX_LINE = 32768  # Each cut holds the rest of the line.

# These change the shell itself, which a new shell would not know of.
_STATEFUL = """. alias builtin cd command declare eval exec export getopts hash let mapfile
    popd pushd read readarray set shift shopt source trap typeset ulimit umask unalias unset
    deactivate"""
# What would run a command, or have another value, if it were read a second time.
_UNREPEATABLE = re.compile(r"\$\(|`|[<>]\(|\$\{?([$?!]|(_|S?RANDOM|BASHPID|\w*SECONDS|EPOCH\w+)\b)")
# Agents end many a step so. It only prints, and may well do that twice.
_TAIL = re.compile(rb"\| *tail(?: +(?:-n *|-)\d+)?(?= *(?:\n|;|&&|\|\|))")
_EXIT = re.compile(rb"exit( \d+)?")
_PLAIN_REDIRECT = re.compile(r"[12&]?>[&|]? *[^\s>$`]+")
# These neither make nor remove a file that a download could be mistaken for.
_HARMLESS = ("echo", "ls", "mkdir", "pwd", "test", "true", "which")


class Cut(NamedTuple):
    step: Step
    folder: str = "."  # Where the step runs, from where the line began.
    first: bool = True  # No step before it could have written a file.
    # For a POSIX line. Otherwise the step is all that there is to run.
    setup: str | None = None  # The line's cd, export and set, which act on the shell alone.
    redirects: str = ""
    tail: str = ""  # As in `| tail -5`.
    rest: str = ""  # From the operator after the step to the end.


def cuts(command: str | Sequence[str], shell: str) -> list[Cut]:
    """The steps from which a line can safely go on. One in a loop, say, is not among them."""
    if not isinstance(command, str):
        return [Cut(identify(command))]
    if len(command) > MAX_LINE:
        return []
    return list(_posix_cuts(command) if shell == "posix" else _powershell_cuts(command))


def _posix_cuts(line: str) -> Iterator[Cut]:
    source = encode(line)
    root, tails = _without_tails(source)
    if root.has_error or "\r" in line or any(child.type == "&" for child in root.children):
        return
    scope, setup, folder, first = Scope({}), "", ".", True
    for statement in root.named_children:
        chain = _chain(statement)
        if len(chain) == 2 and chain[1][0] == "||" and _EXIT.fullmatch(chain[1][1].text or b""):
            del chain[1]  # Had it run, nothing after it could have stalled.
        branches = any(operator == "||" for operator, _, _ in chain)
        # In `make && cd build`, only the rest of that chain can be sure that the cd ran.
        after_work = uncertain = False
        for _, node, redirects in chain:
            text = posix.text_of(node)
            command = posix.read_command(node, (), scope) if node.type == "command" else None
            argv = command.argv if command else ()
            end = (node, *redirects)[-1].end_byte
            tail = tails.get(end, b"")
            if _is_setup(node, argv):
                if branches or redirects or tail or _UNREPEATABLE.search(text):
                    return
                list(posix.commands_under(node, scope))  # For the variables that it sets.
                if argv[:1] == ("cd",):
                    folder = os.path.join(folder, os.path.expanduser(argv[1]))
                setup += f"{text} || exit\n"
                uncertain = after_work
                continue
            if _may_change_shell(node, argv, redirects):
                return
            typed = [posix.text_of(redirect) for redirect in redirects]
            if command and _is_repeatable(node, typed):
                step, rest = (
                    identify(argv, command.env),
                    source[end + len(tail) :].decode().rstrip(),
                )
                yield Cut(step, folder, first, setup, " ".join(typed), tail.decode(), rest)
            harmless = node.type in ("test_command", "comment") or "".join(argv[:1]) in _HARMLESS
            first, after_work = first and harmless and not redirects, True
        if uncertain:
            return


def _without_tails(source: bytes) -> tuple[Node, dict[int, bytes]]:
    """The tree with each `| tail` blanked out, and each of those by where its step ends."""
    root, blanked, tails = posix.tree_of(source), bytearray(source), {}
    for match in _TAIL.finditer(source):
        token = root.descendant_for_byte_range(match.start(), match.start() + 1)
        # Not quoted text, and not within a substitution or a subshell, whose words would change.
        if token and token.type == "|" and token.prev_sibling and _is_outermost(token):
            start = token.prev_sibling.end_byte
            tails[start] = source[start : match.end()]
            blanked[start : match.end()] = b" " * len(tails[start])
    return posix.tree_of(bytes(blanked)) if tails else root, tails


def _is_outermost(token: Node) -> bool:
    node = token.parent
    while node and node.type in ("pipeline", "list", "redirected_statement"):
        node = node.parent
    return bool(node and node.type == "program")


def _may_change_shell(node: Node, argv: tuple[str, ...], redirects: tuple[Node, ...]) -> bool:
    # The grammar can tuck a chain away in a here-document, or in a pipeline that follows it.
    if any(redirect.child_by_field_name("right") for redirect in redirects):
        return True
    if node.type == "pipeline":
        return any(len(_chain(member)) > 1 for member in node.named_children)
    if argv:
        return argv[0] in _STATEFUL.split() or "$" in argv[0] or argv[:2] == ("printf", "-v")
    return node.type not in ("subshell", "test_command", "comment")


def _is_repeatable(node: Node, redirects: list[str]) -> bool:
    """It runs no command of its own, reads no input and appends to no file."""
    if any(child.type.endswith("redirect") for child in node.children):
        return False
    plain = all(map(_PLAIN_REDIRECT.fullmatch, redirects))
    return plain and not _UNREPEATABLE.search(posix.text_of(node))


def _chain(statement: Node) -> list[tuple[str, Node, tuple[Node, ...]]]:
    """The members of an && and || chain, each with the operator before it and its redirections."""
    members = []
    node, redirects = statement, tuple[Node, ...]()
    while True:
        if node.type == "redirected_statement" and (body := node.child_by_field_name("body")):
            node, redirects = body, (*node.named_children[1:], *redirects)
        elif node.type == "list":
            last = node.children[-1]
            if last.type == "redirected_statement":
                last, redirects = last.children[0], (*last.named_children[1:], *redirects)
            members.append((node.children[1].type, last, redirects))
            node, redirects = node.children[0], ()
        else:
            return [("", node, redirects), *reversed(members)]


def _is_setup(node: Node, argv: tuple[str, ...]) -> bool:
    if node.type in ("variable_assignment", "declaration_command"):
        return True
    if argv[:1] == ("cd",):
        return len(argv) == 2 and not re.search(r"[$*?]|^-", argv[1])
    activates = len(argv) == 2 and argv[0] in ("source", ".") and argv[1].endswith("/bin/activate")
    return activates or argv[:1] in (("set",), ("umask",))


def _powershell_cuts(line: str) -> Iterator[Cut]:
    """Only a last step with nothing but changes of folder before it."""
    if re.search(r"[{}()|<>$`,]|&\s*$", line):
        return
    folder = "."
    commands = list(powershell.commands(line, {}))
    for command in commands[:-1]:
        if len(command.argv) != 2 or command.argv[0].lower() not in ("cd", "set-location", "sl"):
            return
        folder = os.path.join(folder, os.path.expanduser(command.argv[1]))
    for command in commands[-1:]:
        yield Cut(identify(command.argv), folder)
