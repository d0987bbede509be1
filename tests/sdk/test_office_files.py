"""Workbooks, documents, slides and PDFs, as common libraries write them."""

import datetime
import io
import struct
import sys
import zipfile
from pathlib import Path

import docx
import openpyxl
import pptx
import pytest
import xlsxwriter
import xlwt
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from msoffcrypto.format.ooxml import OOXMLFile
from PIL import Image
from pptx.chart.data import CategoryChartData
from pptx.enum.chart import XL_CHART_TYPE
from reportlab.pdfbase import pdfmetrics
from reportlab.pdfbase.cidfonts import UnicodeCIDFont
from reportlab.pdfgen.canvas import Canvas

from lingxi_sdk import BadRequestError, read_attachments

from .test_attachments import texts

DAY = datetime.date(2024, 1, 2)


def workbook(*rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    return book


def pdf(*pages, **options):
    """Each page is a text, or None for a scan."""
    pdfmetrics.registerFont(UnicodeCIDFont("STSong-Light"))
    canvas = Canvas("a.pdf", **options)
    for page in pages:
        if page is None:
            canvas.drawInlineImage(Image.new("L", (8, 8)), 0, 0, 595, 842)
        canvas.setFont("STSong-Light", 12)
        canvas.drawString(50, 700, page or "扫描全能王")
        canvas.showPage()
    canvas.save()
    return "a.pdf"


def test_every_sheet_arrives_with_its_values():
    book = workbook(
        ["2024 年销售"],
        ["区域", "日期", "证件", "编号", "电话", "金额"],
        ["华北", DAY, "110101199003077777", "007", 13800138000, 0.125],
        [None, datetime.datetime(2024, 1, 2, 3, 4, 5), 12345678901234500, 'a,"b"', True, None],
    )
    for cells in ("A1:F1", "A3:A4", "F3:F4"):
        book.active.merge_cells(cells)
    book.create_sheet("空")
    book.create_sheet("备注")["C5"] = "草稿"
    book["备注"].sheet_state = "hidden"
    book.save("A.XLSX")
    assert texts("A.XLSX") == {
        "A.XLSX, sheet Sheet": "2024 年销售,,,,,\n区域,日期,证件,编号,电话,金额\n"
        "华北,2024-01-02,110101199003077777,007,13800138000,0.125\n"
        '华北,2024-01-02 03:04:05,12345678901234500,"a,""b""",True,\n',
        "A.XLSX, hidden sheet 备注": "草稿\n",
    }


def test_xls():
    book = xlwt.Workbook()
    sheet = book.add_sheet("表")
    sheet.write_merge(1, 2, 1, 1, "华北")
    sheet.write(1, 2, DAY, xlwt.easyxf(num_format_str="yyyy-mm-dd"))
    sheet.write(2, 2, 13800138000)
    book.save(file := io.BytesIO())
    assert texts(file) == {"file 1, sheet 表": "华北,2024-01-02\n华北,13800138000\n"}


@pytest.mark.parametrize("format", [14, 31, 57, 58, 'yyyy"年"m"月"d"日"'])
def test_chinese_date_formats_are_dates(format):
    with xlsxwriter.Workbook("a.xlsx") as book:
        book.add_worksheet().write("A1", 45293, book.add_format({"num_format": format}))
    assert texts("a.xlsx") == {"a.xlsx, sheet Sheet1": "2024-01-02\n"}


def test_a_formula_gives_its_value_or_a_note():
    with xlsxwriter.Workbook("a.xlsx") as book:
        book.add_worksheet().write_formula("A1", "=1+1", None, 2)
    read = read_attachments("a.xlsx")
    assert (read.texts[0][1], read.notes) == ("2\n", [])
    workbook([1, "=A1+1"]).save("b.xlsx")
    assert "b.xlsx has formulas that were never calculated" in read_attachments("b.xlsx").notes[0]


@pytest.mark.skipif(sys.version_info < (3, 11), reason="python-calamine drops errors on 3.10")
def test_an_error_cell_is_not_sent_as_empty():
    workbook([1, "#DIV/0!"]).save("a.xlsx")
    assert texts("a.xlsx") == {"a.xlsx, sheet Sheet": "1,#DIV/0!\n"}


@pytest.mark.skipif(sys.version_info < (3, 11), reason="python-calamine has no limit on 3.10")
def test_a_value_in_the_far_corner_is_refused():
    book = workbook([1])
    book.active["XFD1048576"] = 2
    with pytest.raises(BadRequestError, match="stray value"):
        texts(saved(book, "a.xlsx"))


def test_a_sample_has_the_title_the_header_and_a_label():
    workbook(["Title"], [], ["a", "b"], *([n, n] for n in range(50))).save("a.xlsx")
    assert texts("a.xlsx", sample_rows=2) == {
        "a.xlsx, sheet Sheet (a sample: only the first 2 of 50 rows)": "Title,\n,\na,b\n0,0\n1,1\n"
    }


def test_a_sheet_that_is_too_big_is_refused_but_gives_a_sample(monkeypatch):
    monkeypatch.setattr("lingxi_sdk.files.attachments.tables.MAX_PROMPT_BYTES", 100)
    workbook(*([n, n + 1] for n in range(60))).save("a.xlsx")
    with pytest.raises(BadRequestError, match=r"sheet Sheet is over the limit.*--sample-rows"):
        texts("a.xlsx")
    assert list(texts("a.xlsx", sample_rows=0).values()) == ["0,1\n"]


def test_a_document_keeps_its_order_tables_and_tracked_changes():
    document = docx.Document()
    document.sections[0].header.paragraphs[0].text = "机密"
    document.add_heading("合同", 1)
    table = document.add_table(2, 2)
    for cell, text in zip(table._cells, ["名称", "金额", "甲", "1,000"], strict=True):
        cell.text = text
    paragraph = document.add_paragraph("期限 ")
    for change in (
        "<w:del {}><w:r><w:delText>一年</w:delText></w:r></w:del>",
        "<w:moveFrom {}><w:r><w:t>旧位置</w:t></w:r></w:moveFrom>",
        "<w:ins {}><w:r><w:t>两年</w:t></w:r></w:ins>",
    ):
        paragraph._p.append(parse_xml(change.format(nsdecls("w"))))
    Image.new("L", (8, 8)).save("a.png")
    document.add_picture("a.png")._inline.docPr.set("descr", "C:/Users/private/a.png")
    document.save("a.docx")
    assert texts("a.docx") == {
        "a.docx": '机密\n\n# 合同\n\n名称,金额\n甲,"1,000"\n\n期限 两年\n\n[picture]'
    }


def test_slides_have_their_groups_tables_charts_and_notes():
    deck = pptx.Presentation()
    slide = deck.slides.add_slide(deck.slide_layouts[5])
    slide.shapes.title.text = "季度\v回顾"
    slide.shapes.add_group_shape().shapes.add_textbox(0, 0, 9, 9).text = "组内"
    slide.shapes.add_table(1, 2, 0, 0, 9, 9).table.cell(0, 1).text = "表内"
    data = CategoryChartData()
    data.categories = ["一月", "二月"]
    data.add_series("销量", [120, 80.5])
    slide.shapes.add_chart(XL_CHART_TYPE.COLUMN_CLUSTERED, 0, 0, 9, 9, data)
    slide.notes_slide.notes_text_frame.text = "备注"
    deck.save("a.pptx")
    assert texts("a.pptx")["a.pptx"] == (
        "[slide 1]\n季度\n回顾\n组内\n,表内\n[chart] \n,一月,二月\n销量,120,80.5\n[notes] 备注"
    )


def test_a_pdf_names_its_scanned_pages():
    read = read_attachments(pdf("第一页", None))
    assert read.texts[0][1] == "[page 1]\n第一页\n\n[page 2: a picture, not included]\n扫描全能王"
    assert read.notes == ["a.pdf: these pages are scans or pictures, and were not read: 2."]


def encrypted_workbook():
    workbook(*([n] for n in range(99))).save(plain := io.BytesIO())
    with open("a.xlsx", "wb") as file:
        OOXMLFile(plain).encrypt("password", file)
    return "a.xlsx"


def cut(name):
    Path(name).write_bytes(Path(name).read_bytes()[:300])
    return name


def saved(document, name):
    document.save(name)
    return name


def bomb(claimed_size=None):
    with zipfile.ZipFile("a.xlsx", "w", zipfile.ZIP_DEFLATED, compresslevel=4) as archive:
        archive.writestr("xl/workbook.xml", b" " * 20_000_000)
    if claimed_size:
        sizes = (struct.pack("<I", size) for size in (20_000_000, claimed_size))
        Path("a.xlsx").write_bytes(Path("a.xlsx").read_bytes().replace(*sizes))
    return "a.xlsx"


def other_archive():
    with zipfile.ZipFile("a.zip", "w") as archive:
        archive.writestr("a.txt", "a")
    return "a.zip"


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: pdf(None, None), "scanned"),
        (lambda: pdf("secret", encrypt="password"), "encrypted"),
        (encrypted_workbook, "encrypted"),
        (lambda: cut(pdf("text")), "broken"),
        (lambda: cut(saved(workbook([1]), "a.xlsx")), "broken"),
        (lambda: cut(saved(docx.Document(), "a.docx")), "broken"),
        (lambda: saved(docx.Document(), "a.docx"), "no text"),
        (lambda: saved(workbook(), "a.xlsx"), "no values"),
        (bomb, "zip bomb"),
        (lambda: bomb(claimed_size=100), "broken"),
        (other_archive, "unpack an archive"),
    ],
)
def test_a_file_that_cannot_be_read_is_refused_with_the_cause(make, cause):
    name = make()
    with pytest.raises(BadRequestError, match=f"{name}.*{cause}"):
        texts(name)


def test_without_the_extra_the_message_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "pypdfium2", None)
    monkeypatch.delitem(sys.modules, "lingxi_sdk.files.attachments.pdf", raising=False)
    with pytest.raises(BadRequestError, match=r'pip install "\.\[office\]"'):
        texts(pdf("text"))
