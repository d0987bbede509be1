"""The sandbox's tools: their names for people, and which of stallguard's timers each has."""

from typing import NamedTuple

from ..i18n import say


class Tool(NamedTuple):
    english: str
    chinese: str
    timed_as: str
    """The tool in stallguard's policy whose timer suits this kind of work."""


TOOLS = {
    "c_execute_code": Tool("Run code", "执行代码", "bash"),
    "c_read_file": Tool("Read file", "读取文件", "read"),
    "c_write_file": Tool("Write file", "写入文件", "write"),
    "c_edit_file": Tool("Edit file", "编辑文件", "edit"),
    "c_list_files": Tool("List files", "列出文件", "glob"),
    "c_install_package": Tool("Install package", "安装依赖", "bash"),
    "c_websearch": Tool("Search the web", "联网搜索", "web_search"),
    "c_urlfetch": Tool("Fetch page", "抓取网页", "web_fetch"),
    "c_bash": Tool("Run command", "执行命令", "bash"),
    "c_deliver_result": Tool("Deliver result", "交付结果", "write"),
    "c_ask_user_question": Tool("Ask a question", "向用户提问", "read"),
}


def tool_title(name: str, brief: str = "") -> str:
    """One line that names a tool and its purpose, such as "Run code: Sum the numbers"."""
    label = say(TOOLS[name].english, TOOLS[name].chinese) if name in TOOLS else name
    return " ".join((label + say(": ", "：") + brief if brief.strip() else label).split())
