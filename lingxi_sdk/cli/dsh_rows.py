"""The rows that `lingxi dsh` keeps in DSH's patch files."""

import re
from pathlib import Path

from stallguard.dsh.patch_file import Row
from stallguard.dsh.profiles import PATCH_FILE, Patches, Plugin, dsh_home, editing

from .. import DEFAULT_MODEL, say
from .output import note

PLUGIN = Plugin("lingxi", Path(__file__).parents[1] / "gateway" / "lingxi.mjs")
DEFAULT_MODEL_ROW = "agent-default-model"
PROVIDER, OTHER_PROVIDER = "lingxi", "wps-lingxi"
OWN_PROVIDER = re.compile(rf"""^[^#\n]*(?<![\w-])["']?{PROVIDER}["']?\s*:""".encode(), re.MULTILINE)


def install(
    profile: str | None, default: bool, client_tools: bool, max_credits: float | None
) -> None:
    with editing(profile, say("en", "zh")) as patches:
        provider = _free_provider_name()
        config = {"provider": provider, "clientTools": "on" if client_tools else "off"}
        limit = {} if max_credits is None else {"maxCredits": f"{max_credits:.15g}"}
        patches.install(PLUGIN, **config, **limit)
        if default:
            _make_default(patches, provider)


def remove(profile: str | None) -> None:
    with editing(profile, say("en", "zh")) as patches:
        providers = {config.get("provider") for config in PLUGIN.configs_in(patches.files)}
        patches.uninstall(PLUGIN)
        # This includes a default that was picked in DSH's own menu, which could no longer work.
        patches.remove(lambda row: _default_provider(row) in providers - {None})


def _make_default(patches: Patches, provider: str) -> None:
    """The last row wins, so the user's own default stays in the file, and returns on `remove`."""
    defaults = list(filter(None, map(_default_provider, patches.target.rows)))
    if defaults[-1:] != [provider]:
        patches.target.remove(lambda row: _default_provider(row) == provider)
        row = {"id": DEFAULT_MODEL_ROW, "config": {"provider": provider, "model": DEFAULT_MODEL}}
        patches.target.append(row, PLUGIN.name)
    if patches.target is not patches.home and any(map(_default_provider, patches.home.rows)):
        path = patches.home.path
        note(
            say(
                f"{path} sets the default model for all profiles, and overrides this one.",
                f"{path} 为所有 profile 设置了默认模型，会覆盖这里的设置。",
            )
        )


def _default_provider(row: Row) -> str | None:
    match row:
        case {"id": row_id, "config": {"provider": str(provider)}} if row_id == DEFAULT_MODEL_ROW:
            return provider
    return None


def _free_provider_name() -> str:
    """The user may already have a provider named lingxi. DSH refuses two with one name."""
    home = dsh_home()
    paths = [home / "settings.yaml", home / PATCH_FILE, *home.glob(f"profiles/*/{PATCH_FILE}")]
    taken = any(OWN_PROVIDER.search(path.read_bytes()) for path in paths if path.is_file())
    return OTHER_PROVIDER if taken else PROVIDER
