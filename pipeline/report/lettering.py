"""Users' names in plots and file names: short, distinct, and drawn in a font that has their letters."""

import re
import unicodedata
from collections.abc import Sequence
from functools import cache
from itertools import takewhile

from matplotlib import font_manager
from matplotlib.ft2font import FT2Font

from pipeline.report.tables import cell

FONT = "DejaVu Sans"  # comes with matplotlib


class Lettering:
    """Each list has an entry for each of `names`, and no two entries are equal."""

    def __init__(self, names: Sequence[str], kind: str = "class") -> None:
        names = [cell(name) for name in names]
        self.titles = _shortened(names, 64)
        self.legends = _shortened(names, 19)
        self.ticks = _shortened(names, 15)
        self.files = _file_names(names)
        self.fonts, missing = _fonts_for(frozenset("".join(names)))
        self.undrawable = [name for name in names if missing & set(name)]
        self._stand_ins = {
            shown[index]: f"{kind} #{index}"
            for index, name in enumerate(names)
            if missing & set(name)
            for shown in (self.titles, self.legends, self.ticks)
        }

    def drawable(self, text: str) -> str:
        """With a number in place of each name that no installed font can draw."""
        for name in sorted(self._stand_ins, key=len, reverse=True):
            text = text.replace(name, self._stand_ins[name])
        return text


def _shortened(names: Sequence[str], columns: int) -> list[str]:
    """Names that would then read the same are shown from where they differ, or else get their number in front."""
    short = [_elided(name, columns) for name in names]
    for alike in _repeats(short):
        shared = takewhile(lambda letters: len(set(letters)) == 1, zip(*(names[index] for index in alike)))
        start = len(re.sub(r"[A-Za-z0-9]{1,8}$", "", "".join(letters[0] for letters in shared)))  # of that word
        for index in alike:
            short[index] = "…" + _elided(names[index][start:], columns - 1)
    for alike in _repeats(short):
        for index in alike:
            short[index] = f"{index}: {_elided(names[index], columns - 3)}"
    return short


def _repeats(texts: Sequence[str]) -> list[list[int]]:
    """The places of each text that stands more than once."""
    places: dict[str, list[int]] = {}
    for index, text in enumerate(texts):
        places.setdefault(text, []).append(index)
    return [alike for alike in places.values() if len(alike) > 1]


def _elided(name: str, columns: int) -> str:
    """Cut in the middle, since long names tend to differ at an end."""
    if _width(name) <= columns:
        return name
    start, end = name[: columns // 2], name[-(columns // 2) :]
    while _width(start + end) >= columns:
        if _width(start) >= _width(end):
            start = start[:-1]
        else:
            end = end[1:]
    return f"{start}…{end}"


def _width(text: str) -> int:
    return sum(2 if unicodedata.east_asian_width(letter) in "WF" else 1 for letter in text)


def _file_names(names: Sequence[str]) -> list[str]:
    """Distinct also where the file system ignores letter case."""
    taken: dict[str, str] = {}
    for index, name in enumerate(names):
        safe = re.sub(r"[^\w-]+", "_", unicodedata.normalize("NFC", name)).strip("_")[:50] or str(index)
        while safe.casefold() in taken:
            safe += f"_{index}"
        taken[safe.casefold()] = safe
    return list(taken.values())


@cache
def _fonts_for(letters: frozenset[str]) -> tuple[list[str], frozenset[str]]:
    """Font families that together draw these letters, and the letters that none has."""
    families = [FONT]
    missing = letters - _drawn_by(FT2Font(font_manager.findfont(FONT)), letters)
    # Asked anew, since matplotlib's own list misses fonts that were installed after its first use.
    installed = font_manager.findSystemFonts() if missing else []
    for path in sorted(installed, key=lambda path: ("Regular" not in path, path)):
        try:
            font = FT2Font(path)
            if not font.scalable or not (drawn := _drawn_by(font, missing)):
                continue
            font_manager.fontManager.addfont(path)
        except (RuntimeError, OSError):  # not a font that FreeType reads
            continue
        families.append(font.family_name)
        missing -= drawn
        if not missing:
            break
    return families, missing


def _drawn_by(font: FT2Font, letters: frozenset[str]) -> frozenset[str]:
    return frozenset(letter for letter in letters if font.get_char_index(ord(letter)))
