"""A sheet of reviews as a shop exports it, and a stand-in's answers to it."""

import csv
import random
from datetime import date, timedelta

import xlsxwriter

from .packed import answering

HEADER = ["编号", "日期", "订单号", "折扣", "评论"]
TEMPLATE, SCHEMA = "分析：{评论}", "情感 正面|负面, 评分 int, 摘要"
BLANK_SHARE = 0.03
FIRST_DAY, FIRST_ORDER = date(2024, 1, 1), 6_222_021_234_567
CHARACTERS = [chr(code) for code in range(ord("一"), ord("一") + 3000)]


def review_rows(count, repeated_share=0):
    chance, rows = random.Random(0), []
    for number in range(count):
        review = "".join(chance.choices(CHARACTERS, k=chance.randint(5, 40)))
        if rows and chance.random() < repeated_share:
            review = chance.choice(rows)[-1] or review
        day = FIRST_DAY + timedelta(number % 365)
        review = None if chance.random() < BLANK_SHARE else review
        rows.append([f"{number:03}", day, FIRST_ORDER + number, number % 100 / 100, review])
    return rows


def write_reviews(path, rows):
    if path.endswith(".csv"):
        with open(path, "w", encoding="gbk", newline="") as file:
            csv.writer(file).writerows([HEADER, *rows])
        return
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet("评论")
        book.add_worksheet("说明").write_string(0, 0, "评论来自网店")
        day, share = (book.add_format({"num_format": one}) for one in ('yyyy"年"m"月"d"日"', "0%"))
        sheet.write_row(0, 0, HEADER)
        for line, row in enumerate(rows, 1):
            for column, style in enumerate([None, day, None, share, None]):
                sheet.write(line, column, row[column], style)


def analysis(prompt):
    review = prompt.partition("：")[2]
    return {
        "情感": "正面" if len(review) % 2 else "负面",
        "评分": len(review) % 5 + 1,
        "摘要": review,
    }


analysing = answering(analysis)
