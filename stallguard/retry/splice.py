"""Find the download steps of a POSIX line that can be wrapped in place, and wrap them."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from tree_sitter import Node

from stallguard.channels import Role, Step, identify
from stallguard.channels.readers import Use, use_of
from stallguard.parsing import posix
from stallguard.parsing.syntax import Scope, encode

MAX_LINE = 32768  # Each site holds the rest of the line.

# A step inside anything else, such as a function or a substitution, is left as it is.
_CONTAINERS = """program list pipeline redirected_statement negated_command subshell
    compound_statement if_statement elif_clause else_clause case_statement case_item
    for_statement while_statement do_group"""
# Words that the shell itself acts on, and that mean something else as an argument.
_KEYWORDS = ("time", "exec", "coproc")
# What depends on the command before it, and what would act or differ if it were expanded again.
_LOOKS_BACK = r"\$\{?([?!]|(_|PIPESTATUS)\b)"
_HAS_EFFECT = r"\$\(|`|[<>]\(|\$\{?(S?RANDOM|BASHPID)\b"


class Site(NamedTuple):
    """Where a step stands in its line."""

    step: Step
    start: int  # In bytes.
    end: int
    assignments: str  # The text before its program, as in `A=1 `.
    words: str
    program: str  # The first of the words.
    rest: str  # All of the line after it.
    output: Use
    # The subshells between it and the line's own shell. Each would go on if only the step ended.
    subshells: int
    # The shell would replace itself with this step, so that signals reach it directly.
    is_final: bool

    @property
    def can_branch(self) -> bool:
        """Whether a test of its program may come first, and its words be written a second time."""
        text = (self.assignments + self.words).replace("\\\n", "")
        return not re.search(f"{_LOOKS_BACK}|\n", text) and not re.search(_HAS_EFFECT, self.program)

    @property
    def is_repeatable(self) -> bool:
        """Whether its words can also be expanded a second time."""
        return self.can_branch and not re.search(_HAS_EFFECT, self.assignments + self.words)


def sites(line: str) -> list[Site]:
    source = encode(line)
    # The offsets would be wrong for a line that `encode` has had to change.
    if len(line) > MAX_LINE or source.decode() != f"{line}\n":
        return []
    try:
        root = posix.tree_of(source)
        return [] if root.has_error else list(_sites(root, source))
    except ValueError:  # It is past the parser's limits, which must not keep it from running.
        return []


def spliced(line: str, found: list[Site], wrap: Callable[[Site], str]) -> str:
    """The line, with each site replaced by `wrap` of it."""
    source, pieces, position = line.encode(), [], 0
    for site in found:
        pieces += [source[position : site.start].decode(), wrap(site)]
        position = site.end
    return "".join([*pieces, source[position:].decode()])


def _sites(root: Node, source: bytes) -> Iterator[Site]:
    # A long chain is a deep tree, so the walk keeps a stack of its own.
    stack = [(root, 0)]
    while stack:
        node, subshells = stack.pop()
        if node.type == "command":
            yield from _site(node, source, subshells)
        elif node.type in _CONTAINERS.split():
            children = [child for child in node.named_children if not _is_job(child)]
            stack += [(each, subshells + _forks(node, each)) for each in reversed(children)]


def _site(node: Node, source: bytes, subshells: int) -> Iterator[Site]:
    name = node.child_by_field_name("name")
    if name is None or posix.text_of(name) in _KEYWORDS or _has_words_elsewhere(node):
        return
    command = posix.read_command(node, (), Scope({}))
    start, program, end = node.start_byte, name.start_byte, node.end_byte
    texts = (source[start:program], source[program:end], source[end:])
    assignments, words, rest = (text.decode() for text in texts)
    output = _output_use(rest)
    step = identify(command.argv, command.env, output.saves)
    if step.role in (Role.DOWNLOAD, Role.BUILD):
        stands_alone = (b"\n" + source[:start]).rstrip(b" \t").endswith((b"&&", b";", b"\n"))
        is_final = stands_alone and not (rest.strip() or subshells or b"trap" in source)
        first = posix.text_of(name)
        yield Site(step, start, end, assignments, words, first, rest, output, subshells, is_final)


def _output_use(rest: str) -> Use:
    """From the text after a step. SAVE only if a file or an archiver is where its output ends."""
    if re.match(r" *>+ *(?!/dev/)[^\s>&(]", rest):
        return Use.SAVE
    if not (pipe := re.match(r" *\|(?!\|) *([^|;&\n()]+)(\|(?!\|))?", rest)):
        return Use.READ
    use = use_of(identify(pipe[1].split()))
    return Use.RUN if use.saves and pipe[2] else use  # What comes out of it may be run.


def _is_job(node: Node) -> bool:
    return node.next_sibling is not None and node.next_sibling.type == "&"


def _forks(parent: Node, child: Node) -> int:
    """1 if the child runs in a subshell of its own. `(a; b) | c` makes only one."""
    body = child.child_by_field_name("body") if child.type == "redirected_statement" else child
    is_piped = parent.type == "pipeline" and (body is None or body.type != "subshell")
    return 1 if is_piped or parent.type == "subshell" else 0


def _has_words_elsewhere(node: Node) -> bool:
    """In `a >log b`, the word b belongs to the command, but stands after its redirection."""
    if any(child.type.endswith("redirect") for child in node.children):
        return True
    last = node
    while last.parent and last.next_sibling is None:  # The grammar may hang it on a whole chain.
        last = last.parent
    siblings = last.parent.children if last.parent and last.parent.children[0] == last else []
    return any(
        each.type == "heredoc_redirect" or len(each.children_by_field_name("destination")) > 1
        for each in siblings
    )
