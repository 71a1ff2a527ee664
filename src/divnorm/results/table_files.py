"""A table of text as Markdown, and as LaTeX that fits a page of one column or two."""

import re
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from tabulate import tabulate

from divnorm.files import write_text
from divnorm.results.latex import as_latex

BREAK = r"\\"
LONGEST_LINE_IN_A_CELL, LINE_OF_NOTES = 20, 75  # characters
LINES_OF_A_FLOAT = 36  # with its caption and header, they fit a page even at 12 points
IF_TWO_COLUMNS = r"\csname if@twocolumn\endcsname"


def write_table(stem: Path, title: str, rows: list[list[str]], notes: list[str]) -> None:
    """The first row is the header."""
    write_text(stem.with_suffix(".md"), _markdown(title, rows, notes))
    write_text(stem.with_suffix(".tex"), _floats(stem.name, title, rows, notes))


def write_long_table(path: Path, caption: str, widths: Mapping[str, float], rows: Sequence[Sequence[str]]) -> None:
    """LaTeX whose cells wrap, and that runs over pages. `widths` has each column's header, and its share of a line."""

    def line(cells: Sequence[str]) -> str:
        return " & ".join(map(_breakable, cells))

    columns = "".join(
        rf">{{\raggedright\arraybackslash}}p{{\dimexpr {width}\linewidth-2\tabcolsep}}" for width in widths.values()
    )
    header = [r"\toprule", f"{line(list(widths))} {BREAK}", r"\midrule"]
    lines = [
        r"% Needs \usepackage{array,booktabs,longtable}",
        "% A longtable cannot stand in two columns, so there it gets pages of its own.",
        rf"{IF_TWO_COLUMNS}\onecolumn\let\afterlongtable\twocolumn\else\let\afterlongtable\relax\fi",
        r"{\footnotesize\setlength{\tabcolsep}{3pt}\setlength{\LTcapwidth}{\linewidth}\emergencystretch=10em",
        rf"\begin{{longtable}}{{{columns}}}",
        rf"\caption{{{_breakable(caption)}}}\label{{tab:{path.stem}}} {BREAK}",
        *[*header, r"\endfirsthead", *header, r"\endhead", r"\bottomrule", r"\endfoot"],
        *(rf"{line(row)} {BREAK} \addlinespace[2pt]" for row in rows),
        r"\end{longtable}}",
        r"\afterlongtable\relax",
    ]
    write_text(path, "\n".join([*lines, ""]))


def _markdown(title: str, rows: list[list[str]], notes: list[str]) -> str:
    def escape(text: str) -> str:
        return re.sub(r"([\\`*_|<>&\[\]])", r"\\\1", text)

    header, *body = [[escape(cell) for cell in row] for row in rows]
    table = tabulate(body, header, "pipe", disable_numparse=True, stralign="right", colalign=["left"] if body else None)
    return "\n".join([f"**{escape(title)}**", "", table, "", *map(escape, notes), ""])


def _breakable(text: str) -> str:
    """The name of a setting or a model has no spaces to break at, and may be longer than any word."""
    marked = re.sub(r"(?<=[_=/])(?=\w)|(?<=[a-z][.:])(?=[A-Za-z])", "\0", text)
    marked = re.sub(r"\w{16,}", lambda word: "\0".join(re.findall(r"\w[^A-Z]{0,9}", word[0])), marked)
    latex = r"\allowbreak{}".join(map(as_latex, marked.split("\0")))
    return re.sub(r"U\+[0-9A-F]{4}", r"\\allowbreak{}\g<0>", latex)


def _floats(label: str, title: str, rows: list[list[str]], notes: list[str]) -> str:
    """Long cells take several lines, and a table that is still too wide is scaled down."""
    header = [cell.split() for cell in rows[0]]
    body = [[_lines_of(cell) for cell in row] for row in rows[1:]]
    sides = ["l" if any(re.match("[A-Za-z]", row[at]) for row in rows[1:]) else "r" for at in range(len(header))]
    gap = r" \addlinespace[2pt]" * any(len(cell) > 1 for row in body for cell in row)

    def line(cells: list[list[str]], align: str) -> str:
        return " & ".join(_stacked(cell, side, align) for cell, side in zip(cells, sides, strict=True)) + f" {BREAK}"

    lines = [r"% Needs \usepackage{booktabs,graphicx}"]
    heights = [max(map(len, row)) + 0.2 for row in body] + [len(note) / LINE_OF_NOTES for note in notes]
    for page in _pages(heights):
        lines.append(r"\begin{table*}[tp]\centering\footnotesize\setlength{\tabcolsep}{3pt}\emergencystretch=10em")
        if page.start == 0:
            lines += [rf"\caption{{{_breakable(title)}}}", rf"\label{{tab:{label}}}"]
        else:
            lines.append(rf"Table~\ref{{tab:{label}}}, continued.\par")
        if page.start < max(len(body), 1):
            lines += [
                r"\smallskip\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
                rf"\begin{{tabular}}{{@{{}}{''.join(sides)}@{{}}}}",
                *[r"\toprule", line(header, "b"), r"\midrule", *(line(row, "t") + gap for row in body[page])],
                *[r"\bottomrule", r"\end{tabular}}"],
            ]
        if own := [note for at, note in enumerate(notes, len(body)) if page.start <= at < page.stop]:
            lines += [r"\par\smallskip\raggedright", *map(_breakable, own)]
        lines.append(r"\end{table*}")
    return "\n".join([*lines, ""])


def _lines_of(cell: str) -> list[str]:
    is_name = re.match("[A-Za-z]", cell)
    return (
        textwrap.wrap(cell, LONGEST_LINE_IN_A_CELL, break_long_words=False) if is_name else re.split(r" (?=\()", cell)
    )


def _stacked(lines: list[str], side: str, align: str) -> str:
    text = f" {BREAK}{{}}".join(map(as_latex, lines)).replace(as_latex(" ± "), r"\,$\pm$\,")
    return text if len(lines) <= 1 else rf"\begin{{tabular}}[{align}]{{@{{}}{side}@{{}}}}{text}\end{{tabular}}"


def _pages(heights: list[float]) -> Iterator[slice]:
    start = 0
    for end in range(1, len(heights)):
        if sum(heights[start : end + 1]) > LINES_OF_A_FLOAT:
            yield slice(start, end)
            start = end
    yield slice(start, len(heights))
