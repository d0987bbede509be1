"""Installing a plugin into DSH's profiles.

DSH applies `profiles/NAME/cordis.patch.yml`, and then the `cordis.patch.yml` in its home. A row in
the second file reaches every profile, including the desktop app's and any made later.
"""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import click

from stallguard.config import ConfigError
from stallguard.dsh.patch_file import PatchError, PatchFile, Row
from stallguard.locales import text

PATCH_FILE = "cordis.patch.yml"
BUILT_IN_PROFILES = ("acp", "headless", "sdk", "sdk-minimal", "web")
"""DSH creates these on their first start, so they need not exist yet."""

profile_option = click.option("--profile", help="Only this DSH profile. Default: all of them.")


def dsh_home() -> Path:
    return Path(os.environ.get("DSH_HOME", "").strip() or "~/.dsh").expanduser().absolute()


@dataclass(frozen=True)
class Plugin:
    name: str
    """Its id in DSH, and the name of its command."""
    script: Path

    def row(self, **config: str) -> Row:
        entry = {"id": self.name, "name": str(self.script)}
        return {"insert": [{**entry, "config": {"python": sys.executable, **config}}]}

    def is_loaded_by(self, row: Row) -> bool:
        """The script's folder may differ, because it may be from an earlier installation."""
        match row:
            case {"insert": [{"id": self.name, "name": str(script), "config": dict()}]}:
                return script.endswith(self.script.name)
        return False

    def configs_in(self, files: list[PatchFile]) -> list[dict[str, str]]:
        rows = [row for file in files for row in file.rows if self.is_loaded_by(row)]
        return [row["insert"][0]["config"] for row in rows]


class Patches:
    """The patch files that one `install` or `remove` covers."""

    def __init__(self, profile: str | None, lang: str | None) -> None:
        self._lang = lang
        self.home = PatchFile(dsh_home() / PATCH_FILE, lang)
        folders = sorted(path for path in (dsh_home() / "profiles").glob("*") if path.is_dir())
        if profile is None:
            self.target = self.home
            self.files = [self.home, *(PatchFile(path / PATCH_FILE, lang) for path in folders)]
            return
        known = sorted({*BUILT_IN_PROFILES, *(path.name for path in folders)})
        if profile not in known:
            raise PatchError(text("dsh.noProfile", lang, profile=profile, known=", ".join(known)))
        self.target = PatchFile(dsh_home() / "profiles" / profile / PATCH_FILE, lang)
        self.files = [self.target]

    def install(self, plugin: Plugin, **config: str) -> None:
        """DSH must not load a plugin twice, so a row for all profiles replaces those for one."""
        if self.target is not self.home and plugin.configs_in([self.home]):
            click.echo(text("dsh.inAllProfiles", self._lang, program=plugin.name), err=True)
            return
        row = plugin.row(**config)
        for file in self.files:
            wanted = [row] if file is self.target else []
            if list(filter(plugin.is_loaded_by, file.rows)) != wanted:
                file.remove(plugin.is_loaded_by)
        if row not in self.target.rows:
            self.target.append(row, plugin.name)

    def uninstall(self, plugin: Plugin) -> None:
        if self.target is not self.home and plugin.configs_in([self.home]):
            raise PatchError(text("dsh.inAllProfiles", self._lang, program=plugin.name))
        self.remove(plugin.is_loaded_by)

    def remove(self, matches: Callable[[Row], bool]) -> None:
        for file in self.files:
            file.remove(matches)


@contextmanager
def editing(profile: str | None, lang: str | None = None) -> Iterator[Patches]:
    """For a command: saves the files only if every edit worked, and reports what changed."""
    try:
        yield (patches := Patches(profile, lang))
        changed = [file.path for file in patches.files if file.save()]
    except PatchError as error:
        raise click.ClickException(str(error)) from None
    except (OSError, ConfigError) as error:
        raise click.ClickException(text("dsh.cannotSave", lang, problem=error)) from None
    for path in changed:
        click.echo(text("dsh.changed", lang, path=path))
    click.echo(text("dsh.restart" if changed else "dsh.unchanged", lang))
