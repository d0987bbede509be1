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
from pptx.chart.data import BubbleChartData, CategoryChartData, XyChartData
from pptx.enum.chart import XL_CHART_TYPE
from pptx.opc.constants import RELATIONSHIP_TYPE
from pptx.opc.package import Part
from pptx.opc.packuri import PackURI
from reportlab.pdfbase import pdfmetrics
from reportlab.pdfbase.cidfonts import UnicodeCIDFont
from reportlab.pdfgen.canvas import Canvas
from reportlab.platypus import Paragraph, SimpleDocTemplate, Table

from lingxi_sdk import BadRequestError, read_attachments

from .helpers import reads_workbooks
from .test_attachments import texts

DAY = datetime.date(2024, 1, 2)
RAISED, LOWERED = '<w:vertAlign w:val="superscript"/>', '<w:vertAlign w:val="subscript"/>'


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


@reads_workbooks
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


@reads_workbooks
def test_xls():
    book = xlwt.Workbook()
    sheet = book.add_sheet("表")
    sheet.write_merge(1, 2, 1, 1, "华北")
    sheet.write(1, 2, DAY, xlwt.easyxf(num_format_str="yyyy-mm-dd"))
    sheet.write(2, 2, 13800138000)
    book.save(file := io.BytesIO())
    assert texts(file) == {"file 1, sheet 表": "华北,2024-01-02\n华北,13800138000\n"}


@pytest.mark.parametrize("format", [14, 31, 57, 58, 'yyyy"年"m"月"d"日"'])
@reads_workbooks
def test_chinese_date_formats_are_dates(format):
    with xlsxwriter.Workbook("a.xlsx") as book:
        book.add_worksheet().write("A1", 45293, book.add_format({"num_format": format}))
    assert texts("a.xlsx") == {"a.xlsx, sheet Sheet1": "2024-01-02\n"}


@reads_workbooks
def test_a_formula_gives_its_value_or_a_note():
    with xlsxwriter.Workbook("a.xlsx") as book:
        book.add_worksheet().write_formula("A1", "=1+1", None, 2)
    read = read_attachments("a.xlsx")
    assert (read.texts[0][1], read.notes) == ("2\n", [])
    workbook([1, '=IF(A1<2,"a",0)']).save("b.xlsx")
    with xlsxwriter.Workbook("c.xlsx") as book:
        book.add_worksheet("Sheet").write_row(0, 0, [1, '=IF(A1<2,"a",0)'])
    for name in ("b.xlsx", "c.xlsx"):
        read = read_attachments(name)
        assert read.texts[0][1] == '1,"[formula, not calculated] =IF(A1<2,""a"",0)"\n'
        assert f"{name} has formulas that were never calculated" in read.notes[0]


def repacked(name, change):
    with zipfile.ZipFile(name) as archive:
        parts = [change(part, archive.read(part)) for part in archive.namelist()]
    with zipfile.ZipFile(name, "w") as archive:
        for part in parts:
            archive.writestr(*part)
    return name


@reads_workbooks
def test_a_formula_that_was_calculated_to_zero_is_zero():
    with xlsxwriter.Workbook("a.xlsx") as book:
        book.add_worksheet().write_formula("A1", "=1-1")
    as_excel_saves = repacked("a.xlsx", lambda name, xml: (name, xml.replace(b"fullCalc", b"x")))
    read = read_attachments(as_excel_saves)
    assert (read.texts[0][1], read.notes) == ("0\n", [])


@pytest.mark.parametrize("options", [{}, {"constant_memory": True}])
@reads_workbooks
def test_raised_and_struck_text_in_a_cell_is_marked(options):
    with xlsxwriter.Workbook("a.xlsx", options) as book:
        sheet = book.add_worksheet()
        sheet.write_rich_string("A1", "<10", book.add_format({"font_script": 1}), "3")
        sheet.write_rich_string("B1", book.add_format({"font_strikeout": True}), "100", "80")
        sheet.write("C1", "plain")
    assert texts("a.xlsx") == {"a.xlsx, sheet Sheet1": "<10^3,~~100~~80,plain\n"}


@reads_workbooks
def test_a_cell_that_is_struck_as_a_whole_is_marked():
    book = workbook(["plain"])
    sheet = book.create_sheet("价格")
    for address, value in {"B2": "old", "C2": 100.5, "B3": DAY, "C3": None, "Z9": None}.items():
        sheet[address] = value
        sheet[address].font = openpyxl.styles.Font(strike=True)
    sheet["D2"] = 80
    assert list(texts(saved(book, "a.xlsx")).values()) == [
        "plain\n",
        "~~old~~,~~100.5~~,80\n~~2024-01-02~~,,\n",
    ]
    with xlsxwriter.Workbook("b.xlsx") as book:
        book.add_worksheet().write_row("A1", [1, "a"], book.add_format({"font_strikeout": True}))
    assert list(texts("b.xlsx").values()) == ["~~1~~,~~a~~\n"]


@reads_workbooks
def test_backslashes_in_an_archives_paths_are_read():
    (document := docx.Document()).add_paragraph("text")
    for name in (saved(workbook(["text"]), "a.xlsx"), saved(document, "a.docx")):
        repacked(name, lambda name, content: (name.replace("/", "\\"), content))
        assert [text.strip() for text in texts(name).values()] == ["text"]


def test_on_python_3_10_a_workbook_says_what_it_needs(monkeypatch):
    name = saved(workbook([1]), "a.xlsx")
    monkeypatch.setattr("lingxi_sdk.files.attachments.office.PYTHON_FOR_WORKBOOKS", (4, 0))
    with pytest.raises(BadRequestError, match=r"a\.xlsx needs Python 3\.11"):
        texts(name)


@reads_workbooks
def test_an_error_cell_is_not_sent_as_empty():
    workbook([1, "#DIV/0!"]).save("a.xlsx")
    assert texts("a.xlsx") == {"a.xlsx, sheet Sheet": "1,#DIV/0!\n"}


@reads_workbooks
def test_a_duration_is_in_hours():
    workbook([datetime.timedelta(hours=36), datetime.timedelta(minutes=-90)]).save("a.xlsx")
    assert texts("a.xlsx") == {"a.xlsx, sheet Sheet": "36:00:00,-1:30:00\n"}


@reads_workbooks
def test_a_value_in_the_far_corner_is_refused():
    book = workbook([1])
    book.active["XFD1048576"] = 2
    with pytest.raises(BadRequestError, match="stray value"):
        texts(saved(book, "a.xlsx"))


@reads_workbooks
def test_a_sample_has_the_title_the_header_and_a_label():
    workbook(["Title"], [], ["a", "b"], *([n, n] for n in range(50))).save("a.xlsx")
    assert texts("a.xlsx", sample_rows=2) == {
        "a.xlsx, sheet Sheet (a sample: only the first 2 of 50 rows)": "Title,\n,\na,b\n0,0\n1,1\n"
    }


@reads_workbooks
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


def word_text(body, numbering="", styles="", footnotes=""):
    parts = {"document": body, "numbering": numbering, "styles": styles, "footnotes": footnotes}
    with zipfile.ZipFile("a.docx", "w") as archive:
        for name, xml in parts.items():
            archive.writestr(f"word/{name}.xml", f"<w:{name} {nsdecls('w', 'm')}>{xml}</w:{name}>")
    return texts("a.docx")["a.docx"]


def run(text, formatting=""):
    return f"<w:r><w:rPr>{formatting}</w:rPr><w:t>{text}</w:t></w:r>"


def paragraph(text, formatting=""):
    return f"<w:p><w:pPr>{formatting}</w:pPr>{run(text)}</w:p>"


def test_clauses_have_the_numbers_that_word_shows():
    def level(depth, format, text, more=""):
        settings = f'<w:start w:val="1"/><w:numFmt w:val="{format}"/><w:lvlText w:val="{text}"/>'
        return f'<w:lvl w:ilvl="{depth}">{settings}{more}</w:lvl>'

    def in_list(number, depth):
        return f'<w:numPr><w:ilvl w:val="{depth}"/><w:numId w:val="{number}"/></w:numPr>'

    levels = level(0, "chineseCounting", "第%1章") + level(1, "decimal", "%1.%2", "<w:isLgl/>")
    levels += level(2, "lowerRoman", "(%3)")
    numbering = (
        f'<w:abstractNum w:abstractNumId="0">{levels}</w:abstractNum>'
        '<w:num w:numId="1"><w:abstractNumId w:val="0"/></w:num>'
        '<w:num w:numId="2"><w:abstractNumId w:val="0"/>'
        '<w:lvlOverride w:ilvl="0"><w:startOverride w:val="21"/></w:lvlOverride></w:num>'
    )
    heading = f'<w:name w:val="heading 1"/><w:pPr>{in_list(1, 0)}</w:pPr>'
    styles = f'<w:style w:styleId="1">{heading}</w:style>'
    chapter, clause, item = '<w:pStyle w:val="1"/>', in_list(1, 1), in_list(1, 2)
    kinds = [chapter, clause, item, item, chapter, clause, in_list(2, 0), in_list(0, 0)]
    assert word_text("".join(paragraph("x", kind) for kind in kinds), numbering, styles) == (
        "# 第一章 x\n\n  1.1 x\n\n    (i) x\n\n    (ii) x\n\n"
        "# 第二章 x\n\n  2.1 x\n\n第二十一章 x\n\nx"
    )


def test_a_table_inside_a_table_stays_in_its_cell():
    def table(*rows):
        cells = ("".join(f"<w:tc>{cell}</w:tc>" for cell in row) for row in rows)
        return "<w:tbl>" + "".join(f"<w:tr>{row}</w:tr>" for row in cells) + "</w:tbl>"

    a, b, c = map(paragraph, "abc")
    wide = '<w:tcPr><w:gridSpan w:val="2"/></w:tcPr>' + a
    assert word_text(table([a, table([b, c], [c, b]), c], [wide, b])) == 'a,"b,c\nc,b",c\na,,b'


@pytest.mark.parametrize(
    ("runs", "text"),
    [
        (run("10") + run("3", '<w:vertAlign w:val="superscript"/>'), "10^3"),
        (run("10", '<w:position w:val="2"/>') + run("3", '<w:position w:val="8"/>'), "10^3"),
        (run("10") + "<w:r><w:noBreakHyphen/></w:r>" + run("20"), "10-20"),
        (run("100", "<w:strike/>") + run("200", '<w:strike w:val="0"/>'), "~~100~~200"),
        (run("5") + run("000", "<w:vanish/>"), "5"),
        ('<w:r><w:sym w:font="Wingdings 2" w:char="0052"/></w:r>' + run("是"), "☑是"),
        (run("1011") + run("2", LOWERED), "1011_2"),
        (run("10") + run("1", RAISED) + run("2", RAISED) + run("5"), "10^{12}5"),
        (run("10") + run("-3", RAISED), "10^{-3}"),
        (run("1", "<w:strike/>") + run("00", "<w:dstrike/>") + run("80"), "~~100~~80"),
        (run("5 ") + run("m", '<w:rFonts w:ascii="Symbol"/>') + run("g"), "5 μg"),
        ('<w:r><w:sym w:font="Symbol" w:char="F0B1"/></w:r>' + run("5"), "±5"),
        ("<w:r><w:instrText> EQ \\f(1,2)</w:instrText></w:r>", "[equation, not included]"),
        ("<w:r><w:object/></w:r>", "[embedded object, not included]"),
    ],
)
def test_formatting_that_changes_a_value_is_kept(runs, text):
    assert word_text(f"<w:p>{runs}</w:p>") == text


def test_formatting_comes_from_styles_too():
    def style(name, formatting, more=""):
        return f'<w:style w:styleId="{name}">{more}<w:rPr>{formatting}</w:rPr></w:style>'

    styles = style("hide", "<w:vanish/>") + style("heir", "", '<w:basedOn w:val="hide"/>')
    styles += style("old", "<w:strike/>") + style("power", RAISED)
    hidden_paragraph = '<w:pPr><w:pStyle w:val="heir"/></w:pPr>'
    body = [
        run("5") + run("000", '<w:rStyle w:val="heir"/>'),
        hidden_paragraph + run("secret") + run("shown", '<w:vanish w:val="0"/>'),
        run("9", '<w:rStyle w:val="old"/>') + run("10") + run("3", '<w:rStyle w:val="power"/>'),
    ]
    table = f'<w:tblPr><w:tblStyle w:val="hide"/></w:tblPr><w:tr><w:tc>{paragraph("secret")}</w:tc>'
    xml = "".join(f"<w:p>{one}</w:p>" for one in body) + f"<w:tbl>{table}<w:tc/></w:tr></w:tbl>"
    assert word_text(xml, styles=styles) == "5\n\nshown\n\n~~9~~10^3\n\n,"


def test_the_footnote_of_hidden_text_is_left_out():
    mark = '<w:r><w:rPr>{}</w:rPr><w:footnoteReference w:id="{}"/></w:r>'
    body = f"<w:p>{run('a')}{mark.format('', 1)}{mark.format('<w:vanish/>', 2)}</w:p>"
    notes = "".join(f'<w:footnote w:id="{n}">{paragraph("note")}</w:footnote>' for n in (1, 2))
    assert word_text(body, footnotes=notes) == "a[footnote 1]\n\n[footnote 1] note"


def math(tag, *children):
    inner = (c if c.startswith("<") else f"<m:r><m:t>{c}</m:t></m:r>" for c in children)
    return f"<m:{tag}>{''.join(inner)}</m:{tag}>"


CUBE_ROOT = math("rad", math("deg", "3"), math("e", "27"))


def test_equations_arrive_as_latex():
    bars = math("dPr", '<m:begChr m:val="|"/><m:endChr m:val="|"/>')
    brace = math("dPr", '<m:begChr m:val="{"/><m:endChr m:val=""/>')
    crossed = math("borderBoxPr", '<m:strikeH m:val="1"/>')
    rows = (math("mr", math("e", a), math("e", b)) for a, b in ("12", "34"))
    changed = f"<w:ins>{math('r', '<m:t>+2</m:t>')}</w:ins><w:del>{run('+3')}</w:del>"
    equations = {
        CUBE_ROOT: r"$\sqrt[3]{27}$",
        math("d", bars, math("e", "x−5")): "$|x - 5|$",
        "<m:r/>": "[equation, not included]",
        math("m", *rows): r"$\begin{matrix} 1 & 2 \\ 3 & 4 \end{matrix}$",
        math("nary", math("sub", "0"), math("sup", "1"), math("e", "xdx")): r"$\int_{0}^{1}{xdx}$",
        math("sSub", math("e", "1011"), math("sub", "2")): "$1011_{2}$",
        run("1") + changed + run("0", "<w:vanish/>"): "$1 + 2$",
        run("1", "<w:strike/>"): "[equation, not included]",
        math("borderBox", crossed, math("e", "100")): "[equation, not included]",
        math("d", brace, math("e", math("f", math("num", "1"), math("den", "2")))): (
            r"$\left\{ \frac{1}{2} \right.$"
        ),
    }
    body = "".join(f"<w:p>{math('oMath', one)}</w:p>" for one in equations)
    assert word_text(body).split("\n\n") == list(equations.values())


def test_the_lines_of_a_displayed_equation_stay_apart():
    lines = math("oMathPara", math("oMath", "x=1"), math("oMath", "2=y"))
    assert word_text(f"<w:p>{lines}</w:p>") == "$x = 1$\n$2 = y$"


def test_without_pandoc_an_equation_is_marked_and_noted(monkeypatch):
    monkeypatch.setitem(sys.modules, "pypandoc", None)
    assert word_text(f"<w:p>{math('oMath', CUBE_ROOT)}</w:p>") == "[equation, not included]"
    assert "could not be read" in read_attachments("a.docx").notes[0]


@pytest.fixture
def slide():
    """An empty slide, and a function that gives its lines as they are read."""
    deck = pptx.Presentation()
    shapes = deck.slides.add_slide(deck.slide_layouts[6]).shapes
    return shapes, lambda: texts(saved(deck, "a.pptx"))["a.pptx"].split("\n")[1:]


def test_a_slide_marks_struck_and_lowered_text_and_has_its_equations(slide):
    shapes, lines = slide
    box, cell = shapes.add_textbox(0, 0, 9, 9), shapes.add_table(1, 1, 0, 0, 9, 9).table.cell(0, 0)
    runs = [("100", {"strike": "sngStrike"}), ("80", {}), ("2", {"baseline": "-25000"})]
    for owner in (box, cell):
        for text, formatting in runs:
            added = owner.text_frame.paragraphs[0].add_run()
            added.text = text
            added.font._element.attrib.update(formatting)
    equation = f'<m xmlns="a14" {nsdecls("m")}>{math("oMath", CUBE_ROOT)}</m>'
    box.text_frame.add_paragraph()._p.append(parse_xml(equation))
    both = parse_xml('<AlternateContent xmlns="mc"><Choice/><Fallback/></AlternateContent>')
    box.element.addprevious(both)
    both[0].append(box.element)
    assert lines() == ["~~100~~80_2", r"$\sqrt[3]{27}$", "~~100~~80_2"]


def test_charts_have_their_x_values_dates_and_levels(slide):
    shapes, lines = slide
    scatter, bubbles = XyChartData(), BubbleChartData()
    dated, nested = CategoryChartData(), CategoryChartData()
    scatter.add_series("a").add_data_point(1.5, 10)
    scatter.add_series("b").add_data_point(2, 20)
    bubbles.add_series("c").add_data_point(1, 2, 3)
    dated.categories = [DAY]
    year = nested.add_category("2024")
    for quarter in ("Q1", "Q2"):
        year.add_sub_category(quarter)
    dated.add_series("d", [7])
    nested.add_series("e", [None, 8])
    kinds = {"XY_SCATTER": scatter, "BUBBLE": bubbles, "LINE": dated, "PIE": nested}
    for kind, data in kinds.items():
        shapes.add_chart(XL_CHART_TYPE[kind], 0, 0, 9, 9, data)
    assert [line for line in lines() if line != "[chart] "] == [
        *("x,1.5", "a,10", "x,2", "b,20", "x,1", "c,2", "c (size),3"),
        *(",2024-01-02", "d,7", ",2024 Q1,2024 Q2", "e,,8"),
    ]


@pytest.mark.parametrize(("scale", "is_scan"), [(595, True), (50, False)])
def test_a_scan_with_a_stamped_line_gets_a_note(scale, is_scan):
    canvas = Canvas("a.pdf")
    canvas.beginForm("page")
    canvas.drawInlineImage(Image.new("L", (8, 8)), 0, 0, 1, 1.4)
    canvas.endForm()
    canvas.drawString(50, 20, "Downloaded by Example Ltd on 2024-01-02. For internal use only.")
    canvas.scale(scale, scale)
    canvas.doForm("page")
    canvas.save()
    assert bool(read_attachments("a.pdf").notes) == is_scan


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
    power = slide.shapes.title.text_frame.paragraphs[0].add_run()
    power.text = "2"
    power.font._element.set("baseline", "30000")
    steps = "".join(f"<a:p><a:r><a:t>{step}</a:t></a:r></a:p>" for step in ("立项", "验收"))
    nodes = f"<a:data {nsdecls('a')}>{steps}</a:data>"
    diagram = Part(
        PackURI("/ppt/diagrams/data1.xml"), "text/xml", deck.part.package, nodes.encode()
    )
    slide.part.relate_to(diagram, RELATIONSHIP_TYPE.DIAGRAM_DATA)
    slide.notes_slide.notes_text_frame.text = "备注"
    deck.save("a.pptx")
    assert texts("a.pptx")["a.pptx"] == (
        "[slide 1]\n季度\n回顾^2\n组内\n,表内\n[chart] \n,一月,二月\n销量,120,80.5\n"
        "[diagram] 立项; 验收\n[notes] 备注"
    )


def test_a_pdf_names_its_scanned_pages():
    read = read_attachments(pdf("第一页", None))
    assert read.texts[0][1] == "[page 1]\n第一页\n\n[page 2: a picture, not included]\n扫描全能王"
    assert read.notes == ["a.pdf: these pages are scans or pictures, and were not read: 2."]


def test_in_a_pdf_a_raised_or_struck_number_does_not_run_into_its_neighbour():
    lines = {
        "Now <strike>100</strike>80 for <u>12</u>34": "Now ~~100~~80 for 1234",
        "10<super>3</super> and 10<super>-12</super> m": "10^3 and 10^{-12} m",
        "1011<sub>2</sub> on 2024-01-02": "1011_2 on 2024-01-02",
    }
    grid = Table([["11", "22"]], style=[("GRID", (0, 0), (-1, -1), 1, "black")])
    SimpleDocTemplate("a.pdf").build([*map(Paragraph, lines), grid])
    assert texts("a.pdf")["a.pdf"].split("\n") == ["[page 1]", *lines.values(), "11 22"]


def test_a_pdf_form_has_what_was_typed_into_it():
    canvas = Canvas("a.pdf")
    canvas.drawString(50, 700, "Amount:")
    canvas.acroForm.textfield(name="amount", value="12345", x=120, y=690)
    canvas.showPage()
    canvas.rect(50, 50, 9, 9)
    canvas.save()
    words = texts("a.pdf")["a.pdf"].split()
    assert " ".join(words) == "[page 1] Amount: 12345 [page 2: a picture, not included]"


def encrypted_workbook():
    workbook(*([n] for n in range(99))).save(plain := io.BytesIO())
    with open("a.xlsx", "wb") as file:
        OOXMLFile(plain).encrypt("password", file)
    return "a.xlsx"


def legacy_workbook():
    (book := xlwt.Workbook()).add_sheet("a")
    return book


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
        pytest.param(
            lambda: cut(saved(legacy_workbook(), "a.xls")), "broken", marks=reads_workbooks
        ),
        (lambda: cut(saved(docx.Document(), "a.docx")), "broken"),
        (lambda: saved(docx.Document(), "a.docx"), "no text"),
        pytest.param(lambda: saved(workbook(), "a.xlsx"), "no values", marks=reads_workbooks),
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
