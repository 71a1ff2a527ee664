"""A table of text as Markdown and as LaTeX."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from pylatexenc.latexencode import unicode_to_latex
from tabulate import tabulate

from divnorm.files import write_text

BREAK = r"\\"


def write_table(stem: Path, title: str, rows: list[list[str]], notes: list[str]) -> None:
    """The first row is the header."""
    write_text(stem.with_suffix(".md"), _markdown(title, rows, notes))
    write_text(stem.with_suffix(".tex"), _latex(stem.name, title, rows, notes))


def write_long_table(path: Path, caption: str, widths: Mapping[str, float], rows: Sequence[Sequence[str]]) -> None:
    """LaTeX whose cells wrap, and that runs over pages. `widths` has each column's header, and its share of a line."""

    def line(cells: Sequence[str]) -> str:
        # A setting's name has no spaces to break at.
        return " & ".join(re.sub(r"\.(?=[A-Za-z])|\\_", r"\g<0>\\allowbreak{}", _as_latex(cell)) for cell in cells)

    columns = "".join(
        rf">{{\raggedright\arraybackslash}}p{{\dimexpr {width}\linewidth-2\tabcolsep}}" for width in widths.values()
    )
    header = [r"\toprule", f"{line(list(widths))} {BREAK}", r"\midrule"]
    lines = [
        r"% Needs \usepackage{array,booktabs,longtable}",
        r"{\footnotesize\setlength{\tabcolsep}{3pt}\setlength{\LTcapwidth}{\linewidth}",
        rf"\begin{{longtable}}{{{columns}}}",
        rf"\caption{{{_as_latex(caption)}}}\label{{tab:{path.stem}}} {BREAK}",
        *[*header, r"\endfirsthead", *header, r"\endhead", r"\bottomrule", r"\endfoot"],
        *(rf"{line(row)} {BREAK} \addlinespace[2pt]" for row in rows),
        r"\end{longtable}}",
    ]
    write_text(path, "\n".join([*lines, ""]))


def _markdown(title: str, rows: list[list[str]], notes: list[str]) -> str:
    def escape(text: str) -> str:
        return re.sub(r"([\\`*_|<>&\[\]])", r"\\\1", text)

    header, *body = [[escape(cell) for cell in row] for row in rows]
    table = tabulate(body, header, "pipe", disable_numparse=True, stralign="right", colalign=["left"] if body else None)
    return "\n".join([f"**{escape(title)}**", "", table, "", *map(escape, notes), ""])


def _as_latex(text: str) -> str:
    """LaTeX's usual font would print | as a dash."""
    return str(unicode_to_latex(text)).replace("|", r"\textbar{}")


def _latex(label: str, title: str, rows: list[list[str]], notes: list[str]) -> str:
    # Headers on two lines, thin spaces round ± and gaps that stretch fit the table to a page at its font's own size.
    stacked = [rf"\shortstack[r]{{{BREAK.join(map(_as_latex, cell.split()))}}}" for cell in rows[0][1:]]
    header = " & ".join([_as_latex(rows[0][0]), *stacked]) + f" {BREAK}"
    body = [" & ".join(map(_as_latex, row)).replace(_as_latex(" ± "), r"\,$\pm$\,") + f" {BREAK}" for row in rows[1:]]
    return "\n".join(
        [
            r"% Needs \usepackage{booktabs}",
            r"\begin{table}\centering\footnotesize\setlength{\tabcolsep}{2pt}",
            rf"\caption{{{_as_latex(' '.join([title, *notes]))}}}",
            rf"\label{{tab:{label}}}",
            rf"\begin{{tabular*}}{{\linewidth}}{{@{{\extracolsep{{\fill}}}}l{'r' * (len(rows[0]) - 1)}@{{}}}}",
            *[r"\toprule", header, r"\midrule", *body, r"\bottomrule"],
            r"\end{tabular*}",
            r"\end{table}",
            "",
        ]
    )
