"""Plain text as LaTeX that needs no package and no font beyond the usual ones."""

import unicodedata
from functools import cache

from pylatexenc.latexencode import unicode_to_latex

# pylatexenc knows many more, but writes them for packages or fonts that a journal's class may not load.
_USUAL = frozenset(
    [
        *map(chr, range(32, 127)),
        *"ΑΒΓΔΕΖΗΘΙΚΛΜΝΞΟΠΡΣΤΥΦΧΨΩαβγδεζηθικλμνξοπρςστυφχψωÆæŒœØøŁłßı",
        *"–—‘’“”†…°§µ·±×−→←≤≥≈≠∞√‖½¹²³⁰⁴⁵⁶⁷⁸⁹⁻₀₁₂₃₄₅₆₇₈₉",
    ]
)
_ACCENTS = dict(
    zip("\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327", "`'^~=u.\"rHvc", strict=True)
)
_IN_LATIN = dict(zip("абвгдеёзийклмнопрстуфъыьэіїґјћðđ", "abvgdeeziiklmnoprstuf'y'eiigjcdd", strict=True))
_IN_LATIN |= {"ж": "zh", "х": "kh", "ц": "ts", "ч": "ch", "ш": "sh", "щ": "shch", "ю": "iu", "я": "ia", "є": "ie"}
_IN_LATIN |= {"ђ": "dj", "љ": "lj", "њ": "nj", "џ": "dz", "þ": "th"}


def as_latex(text: str) -> str:
    """Cyrillic is transliterated. Any other letter that LaTeX lacks loses its accent, or is given by its number.

    >>> print(as_latex("5% of a_1, é, Опыт, ą, 一"))
    5\\% of a\\_1, \\'{e}, Opyt, a, U+4E00
    """
    return "".join(map(_character, unicodedata.normalize("NFC", text)))


@cache
def _exactly(character: str) -> str | None:
    if character.isspace():
        return character if character == "\n" else " "
    if character == "|":  # LaTeX's usual font would print a dash
        return r"\textbar{}"
    if character in _USUAL:
        return str(unicode_to_latex(character))
    letter, *accents = list(unicodedata.normalize("NFD", character))
    if letter.isascii() and letter.isalpha() and len(accents) == 1 and accents[0] in _ACCENTS:
        return f"\\{_ACCENTS[accents[0]]}{{{letter}}}"
    return None


def _character(character: str) -> str:
    if (exact := _exactly(character)) is not None:
        return exact
    if latin := _IN_LATIN.get(character.lower()):
        return latin.capitalize() if character.isupper() else latin
    parts = unicodedata.normalize("NFKD", character)
    if (bare := "".join(part for part in parts if not unicodedata.combining(part))) and bare != character:
        return "".join(map(_character, bare))
    return f"U+{ord(character):04X}"
