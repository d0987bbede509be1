"""A workbook to text, beside markitdown, which the extra `benchmarks` installs."""

import datetime
import random
import tempfile
import time
import timeit
from pathlib import Path

import xlsxwriter
from markitdown import MarkItDown

from lingxi_sdk import read_attachments

from .row import faster


def write_workbook(path, count):
    choose = random.Random(count)
    with xlsxwriter.Workbook(path, {"default_date_format": "yyyy-mm-dd"}) as book:
        sheet = book.add_worksheet("订单")
        sheet.write_row(0, 0, ["订单号", "日期", "城市", "客户", "电话", "数量", "单价", "状态"])
        for number in range(1, count + 1):
            day = datetime.date(2024, 1, 1) + datetime.timedelta(choose.randrange(365))
            city, customer = (
                choose.choice(["北京", "上海", "成都"]),
                f"客户{choose.randrange(9999)}",
            )
            figures = (
                choose.randrange(13 * 10**9, 19 * 10**9),
                number % 50,
                choose.randrange(9999) / 100,
            )
            sheet.write_row(number, 0, [f"{number:08}", day, city, customer, *figures, "已付"])


def seconds(convert, path, rounds):
    """Of CPU time, which a busy machine does not stretch."""
    timer = timeit.Timer(lambda: convert(path), timer=time.process_time)
    return min(timer.repeat(rounds, number=1))


def rows():
    peer = MarkItDown().convert
    with tempfile.TemporaryDirectory() as folder:
        for count in (10_000, 100_000):
            path = Path(folder, f"{count}.xlsx")
            write_workbook(path, count)
            times = seconds(read_attachments, path, rounds=3), seconds(peer, path, rounds=1)
            yield faster(f"A workbook of {count:,} rows to text, beside markitdown", *times, 20)
