"""The refusals that several file formats share."""

from ...errors import BadRequestError, bad_input


def encrypted(name: str) -> BadRequestError:
    return bad_input(
        f"{name} is encrypted with a password. Save a copy without one, and attach that.",
        f"{name} 已用密码加密。请另存一份不带密码的副本再附加。",
    )


def broken(name: str, cause: object) -> BadRequestError:
    return bad_input(
        f"{name} is broken or incomplete ({cause}). Open it and save it again.",
        f"{name} 已损坏或不完整（{cause}）。请打开后重新保存。",
    )


def only_pictures(name: str) -> BadRequestError:
    return bad_input(
        f"{name} has no text: it is empty, or scanned pictures that need OCR first.",
        f"{name} 中没有文字：它是空文件，或是需要先做 OCR 的扫描图片。",
    )


def too_many_cells(name: str) -> BadRequestError:
    return bad_input(
        f"{name} spans too many cells. Delete any stray value far from the table.",
        f"{name} 的数据范围过大。请删除远离表格的零散数据。",
    )
