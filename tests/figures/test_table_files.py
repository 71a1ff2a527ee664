import re

from matplotlib.mathtext import get_unicode_index

from divnorm.results.table_files import read_table, write_table


def test_greek_letters_reach_latex_as_their_commands(tmp_path):
    letters = "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩ"
    rows = [["Model", "Difference"], ["λ10", "−1"]]
    write_table(tmp_path / "table", letters, rows, [])
    latex = (tmp_path / "table.tex").read_text(encoding="ascii")
    commands = re.findall(r"\$(\\\w+)\$", latex)
    assert "".join(chr(get_unicode_index(command)) for command in commands) == letters + "λ"
    assert read_table(tmp_path / "table") == (rows, [])
