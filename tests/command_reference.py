"""Write docs/reference/commands.md from the commands: python -m tests.command_reference"""

import argparse
import inspect
import re
from pathlib import Path

import click

from lingxi_sdk.cli import cli as lingxi
from stallguard.cli import run
from stallguard.cli._group import group as stallguard

PAGE = Path(__file__).parents[1] / "docs/reference/commands.md"
OPENING = "# Commands\n\n`python -m tests.command_reference` writes this page from the code."
NUMBER_RANGE = re.compile(r"\[[\d.<=]*x[<>=\d.]+\]|; [\d.<=]*x[<>=\d.]+(?=\])")


def page():
    parts = [OPENING]
    for name, group in (("lingxi", lingxi), ("stallguard", stallguard)):
        parts += sections(click.Context(group, info_name=name), first_seen={})
    return "\n\n".join(parts) + "\n"


def sections(context, first_seen):
    """A command's section, then those of its subcommands. No paragraph is repeated."""
    command, name = context.command, context.command_path
    if name == "stallguard run":
        arguments, about, options = described_by_argparse(run.parser())
    else:
        arguments, about, options = described_by_click(context)
    yield f"{'###' if context.parent else '##'} `{' '.join([name, *arguments])}`"
    for text in filter(None, about.split("\n\n")):
        if first_seen.setdefault(text, name) == name:
            yield paragraph(text)
    if options:
        yield option_list(name, options, first_seen)
    if isinstance(command, click.Group):
        for child in command.list_commands(context):
            inner = click.Context(command.get_command(context, child), context, info_name=child)
            yield from sections(inner, first_seen)


def described_by_click(context):
    command = context.command
    arguments = [word for param in command.params for word in param.get_usage_pieces(context)]
    about = "\n\n".join(inspect.cleandoc(text or "") for text in (command.help, command.epilog))
    options = [p.get_help_record(context) for p in command.params if isinstance(p, click.Option)]
    return arguments, about, [option for option in options if option]


def described_by_argparse(parser):
    options = [
        (f"{', '.join(action.option_strings)} {value_of(action)}".strip(), action.help)
        for action in parser._actions
        if action.dest != "help" and action.help != argparse.SUPPRESS
    ]
    return ["-- COMMAND..."], parser.description, options


def value_of(action):
    if action.choices:
        return f"[{'|'.join(action.choices)}]"
    return "" if action.nargs == 0 else action.metavar or action.dest.upper()


def paragraph(text):
    """In click, a paragraph that starts with \\b keeps its layout."""
    return f"```text{text[1:]}\n```" if text.startswith("\b") else text


def option_list(name, options, first_seen):
    """An option that several commands share is described under the first of them."""
    lines, shared = [], {}
    for option in options:
        flags, meaning = option[0].removesuffix(" RANGE"), option[1]
        first = first_seen.setdefault(option, name)
        if first == name:
            lines.append(f"- `{flags}` {' '.join(NUMBER_RANGE.sub('', meaning).split())}".strip())
        else:
            shared.setdefault(first, []).append(f"`{re.search('--[a-z-]+', flags)[0]}`")
    lines += [f"- As in `{first}`: {', '.join(flags)}" for first, flags in shared.items()]
    return "\n".join(lines)


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8", newline="\n")
