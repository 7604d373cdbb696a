"""What the name of a class or a folder says about fire."""

import re
import unicodedata
from enum import Enum, auto


class Meaning(Enum):
    FLAME = auto()  # fire_small, burning, fuego
    SMOKE = auto()  # black smoke, humo
    NO_FIRE = auto()  # no fire, background
    OTHER = auto()  # a thing that is known not to be fire: fire hydrant, person, cloud
    DOUBTFUL = auto()  # fire among words that could change its sense: fire pit, candle flame
    NUMBER = auto()  # 0, class_1, object
    UNKNOWN = auto()


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_FLAME = _words(
    "fire fires flame flames flaming burning burn blaze wildfire wildfires bushfire campfire bonfire "
    "fuego fuegos incendio incendios fogo chama chamas feu flamme flammes flammen incendie feuer inferno "
    "fuoco fiamma fiamme vuur brann ogien pozar yangin alev kebakaran huo huoyan "
    "огонь пламя пожар вогонь 火 火焰 明火 火灾 火災 火苗 火光 炎 火事 불 화재 화염"
)
_SMOKE = _words(
    "smoke smokes smoky smoldering smouldering fumes humo fumaca fumo fumee rauch dym duman yanwu "
    "дым дим 烟 烟雾 煙 煙霧 浓烟 黑烟 白烟 연기"
)
_NEGATIONS = _words("no non not without none free less sin sem sans kein ohne bukan tanpa нет без не")
_NO_FIRE = _words("background backgrounds bg negative negatives neutral normal nothing none default empty safe")
# Words that describe a fire and leave it a fire.
_QUALITIES = _words(
    "small large big medium mid tiny little huge low high minor major light heavy dense thin thick faint strong weak "
    "black white grey gray dark blue red yellow orange brown near far distant early open active real visible normal "
    "day night indoor outdoor forest wild wildland bush grass camp house home building car vehicle electrical gas oil "
    "and or with on in de y e s m l xl a b c class label level stage type size area region zone spot source "
    "plume column cloud detected detection image images"
)
# Words that make it a thing of another kind.
_THINGS = _words(
    "hydrant hydrants extinguisher extinguishers truck engine fighter fighters man men detector alarm exit escape "
    "hose door station sign blanket bucket sprinkler suit helmet button panel like fake false "
    "firefighter firefighters fireman firetruck firearm firefly firewood"
)
_NOT_FIRE = _words(
    "person people human car vehicle cloud clouds fog mist haze steam dust sun sunset sky light lights lamp "
    "reflection glare other others tree building chimney"
)
_PLACEHOLDERS = _words("class cls label category item object objects obj target")
_STEMS = re.compile("fire|flam|smok|burn|火|烟|煙|^(ember|spark|explosion|plume|hotspot|combust|ignit)")


def meaning_of(name: str) -> Meaning:
    """`black smoke` and `FireSmall` are fire; `no_fire` and `fire hydrant` are not; `fire pit` could be either."""
    words = _split(name)
    known = set(words)
    flame, smoke = known & _FLAME, known & _SMOKE
    if not known - _PLACEHOLDERS:
        return Meaning.NUMBER
    if known & _THINGS:
        return Meaning.OTHER
    if not flame and not smoke:
        if any(map(_STEMS.search, words)):
            return Meaning.DOUBTFUL
        if known & _NO_FIRE:
            return Meaning.NO_FIRE
        return Meaning.OTHER if known & _NOT_FIRE else Meaning.UNKNOWN
    if known & _NEGATIONS:
        # `smoke_no_fire` still holds smoke.
        before = words[: next(index for index, word in enumerate(words) if word in _NEGATIONS)]
        if words[-1] in _NEGATIONS or not set(before) & (flame | smoke):
            return Meaning.NO_FIRE
        return meaning_of(" ".join(before))
    if known - flame - smoke - _QUALITIES:
        return Meaning.DOUBTFUL
    return Meaning.FLAME if flame else Meaning.SMOKE


def is_plain_name(name: str) -> bool:
    """Whether it is one word with nothing added, unlike `fire_small` or `smoke2`."""
    return name.isalpha() and len(_split(name)) == 1


def _split(name: str) -> list[str]:
    """Lower-case words without accents or digits. `NoFire`, `nofire` and `no-fire` give the same."""
    plain = "".join(letter for letter in unicodedata.normalize("NFKD", name) if not unicodedata.combining(letter))
    plain = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFC", plain)).casefold()
    plain = re.sub("^[无無非]", "no ", plain)
    words = []
    for word in re.findall(r"[^\W\d_]+", plain):
        words += _compound(word)
    return words


def _compound(word: str) -> list[str]:
    """`forestfire` and `smokeless` as their two words."""
    fire = _FLAME | _SMOKE
    beside = fire | _NEGATIONS | _QUALITIES | _THINGS
    if word in beside:
        return [word]
    for cut in range(2, min(len(word) - 2, 12)):
        head, tail = word[:cut], word[cut:]
        if (head in fire and tail in beside) or (head in beside and tail in fire):
            return [head, tail]
    return [word]
