"""Finding the files in a session's sandbox."""

from collections import deque
from pathlib import PurePosixPath
from typing import Any

from ..errors import LingxiError
from ..i18n import say
from ..protocol.json_values import fields, number
from ..protocol.prompt import SANDBOX_OUTPUT, SANDBOX_WORKSPACE
from ..transport.rest import RestApi

MAX_LISTINGS = 500
OUTPUT, WORKSPACE = SANDBOX_OUTPUT + "/", SANDBOX_WORKSPACE + "/"
# Outside the output folder, these and dot files belong to tools and are not the agent's work.
TOOL_FOLDERS = {"__pycache__", "node_modules", "site-packages", "venv"}


def over_limit(limit: int, english: str, chinese: str) -> str:
    return say(f"past the limit of {limit:,} {english}", f"超过 {limit:,} {chinese}的上限")


def relative_name(key: str) -> str:
    """What a sandbox path is called on the user's side."""
    if key in (OUTPUT, WORKSPACE):
        return PurePosixPath(key).name + "/"
    root = next((root for root in (OUTPUT, WORKSPACE) if key.startswith(root)), "/")
    return key.removeprefix(root)


class Listing:
    """Files by their key, which is the absolute path in the sandbox. A folder's ends in a slash."""

    def __init__(self, api: RestApi, session_id: str) -> None:
        self.sizes: dict[str, int | None] = {}
        self.failures: dict[str, str] = {}
        self._api = api
        self._session_id = session_id
        self._listed: set[str] = set()

    def add_folder(self, root: str) -> None:
        """Add every file under `root`. A folder that cannot be listed goes to `failures`."""
        folders = deque([root])
        while folders:
            if (folder := folders.popleft()) in self._listed:
                continue
            if len(self._listed) >= MAX_LISTINGS:
                self.failures[folder] = over_limit(MAX_LISTINGS, "folders", "个文件夹")
                continue
            self._listed.add(folder)
            try:
                items = self._api.list_files(self._session_id, folder.rstrip("/"))
            except LingxiError as error:
                self.failures[folder] = str(error)
            else:
                folders += sorted(self._add_items(items, root))

    def _add_items(self, items: list[Any], root: str) -> set[str]:
        """Record the files in one reply, and return the folders whose contents it leaves out."""
        unlisted = set()
        while items:
            item = fields(items.pop())
            key, children = str(item.get("key")), item.get("files")
            segments = key.removeprefix(root).removesuffix("/").split("/")
            if isinstance(children, list) and children:
                items += children
            elif not key.startswith(root) or key == root:
                continue  # The service may ignore the path, and list the whole workspace.
            elif {"..", ".", ""} & set(segments):
                self.failures[key] = say("its name leaves the folder", "文件名指向目录之外")
            elif not key.startswith(OUTPUT) and any(map(_belongs_to_a_tool, segments)):
                continue
            elif item.get("type") == "dir" or key.endswith("/"):
                if children is None:
                    unlisted.add(key.removesuffix("/") + "/")
            else:
                size = number(item.get("size"))
                self.sizes[key] = int(size) if size is not None and size >= 0 else None
        return unlisted


def _belongs_to_a_tool(name: str) -> bool:
    return name.startswith(".") or name in TOOL_FOLDERS
