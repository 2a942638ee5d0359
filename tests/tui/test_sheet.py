import pytest
from rich.cells import cell_len

from prime_lsp.frontends.tui import drawing
from prime_lsp.frontends.tui.sheet import Block, Sheet

pytestmark = pytest.mark.quick


def texts(lines):
    return ["".join(segment.text for segment in line).rstrip() for line in lines]


def block(key, height, drawn=None):
    def draw(width):
        if drawn is not None:
            drawn.append(key)
        return [drawing.row(width, f"{key}.{line}") for line in range(height)]

    return Block(key, draw, height)


def sheet_of(blocks, height, follows=False):
    sheet = Sheet(follows)
    sheet.height = height
    sheet.fill(blocks)
    return sheet


def test_only_the_blocks_in_sight_are_drawn():
    drawn = []
    sheet = sheet_of([block(str(n), 2, drawn) for n in range(10_000)], 3, follows=True)
    assert texts(sheet.in_sight()) == [" 9998.1", " 9999.0", " 9999.1"]
    assert sorted(drawn) == ["9998", "9999"]


def test_a_reader_who_scrolled_back_keeps_the_place_while_both_ends_grow():
    sheet = sheet_of([block("b", 3), block("c", 3)], 2, follows=True)
    sheet.scroll(-3)
    sheet.fill([block("a", 5), block("b", 3), block("c", 9)])
    assert texts(sheet.in_sight()) == [" b.1", " b.2"]
    sheet.scroll(99)
    sheet.fill([block("c", 9), block("d", 1)])
    assert texts(sheet.in_sight()) == [" c.8", " d.0"]


def test_the_cursor_passes_no_line_of_a_tall_block_unseen():
    sheet = sheet_of([block("a", 4), block("b", 1)], 2)
    sheet.select("a")
    seen = []
    for _ in range(3):
        sheet.move(1)
        seen.append(texts(sheet.in_sight()))
    assert seen == [["▌a.1", "▌a.2"], ["▌a.2", "▌a.3"], [" a.3", "▌b.0"]]


def test_a_list_at_its_top_shows_what_is_put_first():
    rows = [block(key, 1) for key in "bcde"]
    sheet = sheet_of(rows, 3)
    sheet.select("b")
    sheet.in_sight()
    sheet.fill([block("a", 1), *rows])
    assert texts(sheet.in_sight()) == [" a.0", "▌b.0", " c.0"]


def test_the_chosen_row_stays_in_sight_when_it_moves():
    sheet = sheet_of([block(key, 1) for key in "abcde"], 2)
    sheet.select("e")
    sheet.in_sight()
    sheet.fill([block(key, 1) for key in "eabcd"])
    assert texts(sheet.in_sight()) == ["▌e.0", " a.0"]


@pytest.mark.parametrize("draw", [drawing.prose, drawing.plain, drawing.code])
def test_wide_and_unbroken_text_is_wrapped_whole(draw):
    lines = texts(draw(21, "日本語" * 30 + "x" * 100))
    assert "".join(lines) == "日本語" * 30 + "x" * 100
    assert max(map(cell_len, lines)) <= 21


def test_markdown_hides_nothing():
    source = "<!-- aside -->\n\n[ref]: target\n\n[docs](guide.md) and\r\nList<T>\n\n```\n<b>\n```"
    assert texts(drawing.prose(40, source)) == [
        *("<!-- aside -->", "", "[ref]: target", ""),
        *("docs (guide.md) and", "List<T>", "", "<b>"),
    ]


def test_a_long_word_in_a_table_is_wrapped_whole():
    lines = texts(drawing.prose(30, f"| File | Note |\n|---|---|\n| {'x' * 70} | ok |"))
    assert "".join(lines).count("x") == 70
