"""Reading a file of prompts. All of it is checked before anything is sent."""

from typing import IO, Any

from ..files.attachments.text import MAX_FILE_BYTES, Notify, check_size, decode, read_bytes
from .rows import PromptRow, Table, problem
from .template import Template
from .text_files import from_text


def read_table(
    file: IO[Any],
    name: str,
    template: str | None = None,
    notify: Notify | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
) -> Table:
    """A text, JSONL or CSV file or a workbook, with a prompt for each row that is not blank.

    Without a `template` such as "Translate: {title}", a table needs a column named `prompt`.
    """
    from ..files.attachments.office import is_office_file  # zipfile is slow to import.

    checked = Template(template)
    data = read_bytes(file, MAX_FILE_BYTES)
    check_size(len(data), name, MAX_FILE_BYTES)
    if is_office_file(data, name):
        from .workbooks import from_workbook

        table = from_workbook(data, name, checked, sheet, notify or (lambda note: None))
    elif sheet is not None:
        raise problem(
            name, None, "it is not a workbook, so it has no sheets", "它不是工作簿，没有工作表"
        )
    else:
        table = from_text(decode(data, name, notify, encoding), name, checked)
    if not any(table.prompts):
        raise problem(name, None, "it has no prompts", "其中没有提示词")
    table.has_template = checked.is_given
    return table


def read_prompts(
    file: IO[Any],
    name: str,
    template: str | None = None,
    notify: Notify | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
) -> list[PromptRow]:
    """The rows of `read_table` that are not blank, each with its other columns by name."""
    return list(read_table(file, name, template, notify, encoding, sheet).prompt_rows())
