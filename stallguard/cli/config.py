"""`stallguard config`: show and change the settings."""

import contextlib
import json
from typing import Any

import click

from stallguard import config, locales
from stallguard.redact import mask


@click.group(invoke_without_command=True)
@click.option("--json", "as_json", is_flag=True, help="Print the settings in force as JSON.")
@click.pass_context
def command(context: click.Context, as_json: bool) -> None:
    """Show the settings, or change one."""
    if context.invoked_subcommand:
        return
    settings, path = config.load(), config.location()
    if as_json:
        click.echo(_json(settings.document(), indent=2))
    else:
        click.echo(locales.text("settings.file" if path.exists() else "settings.noFile", path=path))
        for key, value in config.leaves(settings.document()):
            _show(key, value)
    _warn(settings)


@command.command()
def path() -> None:
    """Print where the settings are kept."""
    click.echo(config.location())


@command.command()
@click.argument("key")
def get(key: str) -> None:
    """Print the value in force for KEY, such as scenes.download.seconds."""
    value = _value(config.load(), config.key_path(key))
    click.echo(value if isinstance(value, str) else _json(value))


@command.command("set", context_settings={"ignore_unknown_options": True})
@click.argument("key")
@click.argument("values", metavar="VALUE...", nargs=-1, required=True)
def set_(key: str, values: tuple[str, ...]) -> None:
    """Set KEY. A VALUE is JSON or plain text; mirrors.NAME and mirrors.URL take several URLs."""
    names = config.key_path(key)
    value: Any = values[0] if len(values) == 1 else list(values)
    is_template = names[0] == "presets" and names[-1] in locales.LANGUAGES
    if not is_template:  # A template is text, even if it looks like JSON.
        with contextlib.suppress(ValueError, TypeError, RecursionError):
            value = json.loads(value, parse_constant=str)
    match names, value:
        case ("mirrors", _), str():
            value = [value]
        case ("mirrors" | "overrides" as table,), dict():
            # A whole table replaces the stored one, so each name that it leaves out is removed.
            stored = _value(config.load(), names) or ()
            value = dict.fromkeys(stored) | config.respelled({table: value})[table]
    _change(names, value)


@command.command()
@click.argument("key")
def unset(key: str) -> None:
    """Return KEY to its default."""
    _change(config.key_path(key), None)


def _change(names: config.Key, value: Any) -> None:
    settings = config.update(config.change(names, value))
    _show(names, _value(settings, names))
    _warn(settings)


def _value(settings: config.Config, names: config.Key) -> Any:
    return config.value_at(settings.document(), names)


def _show(names: config.Key, value: Any) -> None:
    click.echo(f"{'.'.join(names)} = {_json(value)}")


def _json(value: Any, indent: int | None = None) -> str:
    return json.dumps(_masked(value), ensure_ascii=False, indent=indent)


def _masked(value: Any) -> Any:
    """A mirror's URL may hold a password. The only lists among the settings are of mirrors."""
    if isinstance(value, dict):
        return {key: _masked(member) for key, member in value.items()}
    return list(map(mask, value)) if isinstance(value, list) else value


def _warn(settings: config.Config) -> None:
    for warning in settings.warnings:
        click.echo(locales.text("settings.warning", text=warning), err=True)
