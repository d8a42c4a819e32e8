"""Seeded strings that stress a tokenizer."""

import random
from collections.abc import Sequence

_VOCABULARY = (
    "the The THE of and to in is it that was for on are with they be at one have this from "
    "hello Hello world tokenizer lockstep camelCaseName snake_case_name HTTPServer x y I a "
    "don't I'm we'll they've he'd you're it's DON'T I'M 'S 'ſ ’s naïve café Straße İstanbul "
    "ΟΔΟΣ привет мир 你好 世界 こんにちは カタカナ 한국어 مرحبا שלום नमस्ते สวัสดี ﬁn Ⅻ ½ x² ① "
    "0 7 42 123 2024 3.14159 1,000,000 0x7F ٣٤٥ １２３ http://a.b/c?d=e&f user@host "
    "def return if(x){y++;} // /* */ ### ... !? -> == != <0x0A> <| |> </ ▁ ▁▁ Ġ Ċ"
)
WORDS = _VOCABULARY.split(" ")

SPACES = [
    *[" "] * 24,
    *[""] * 8,
    *["\n", "\n\n", "\r\n", "\r", "\t", "  ", "    ", " \n ", "\n\t\t", " " * 17],
    *"\x0b\x0c\x1c\x1f\x85\xa0\u1680\u180e\u2003\u200b\u2028\u2029\u202f\u3000\ufeff",
]

CLUSTERS = [
    "\U0001f468\u200d\U0001f469\u200d\U0001f467",  # A family, joined.
    "\U0001f44d\U0001f3fd",  # A skin tone.
    "\U0001f1ef\U0001f1f5",  # A flag.
    "1\ufe0f\u20e3",  # A keycap.
    "e\u0301",
    "a\u0307\u0323\u0301",  # Marks out of order.
    "\u1112\u1161\u11ab",  # Jamo that compose.
    "\uac00\u11a7",  # Jamo that do not.
    "\ufdfa",  # The longest decomposition.
    "\u212b\u2126\u0958",  # They decompose for good.
    "\x00",
    "\ufffd",
    "\U0010ffff",
]

SCRIPTS = [
    (0x0000, 0x007F),
    (0x0021, 0x007E),
    (0x0080, 0x024F),  # Latin
    (0x0300, 0x036F),  # Combining marks
    (0x0370, 0x052F),  # Greek and Cyrillic
    (0x05D0, 0x05EA),  # Hebrew
    (0x0620, 0x06FF),  # Arabic
    (0x0900, 0x097F),  # Devanagari
    (0x0B82, 0x0BFA),  # Tamil
    (0x0E01, 0x0E5B),  # Thai
    (0x1100, 0x11FF),  # Jamo
    (0x1200, 0x137C),  # Ethiopic
    (0x1E00, 0x1FFF),  # Accented Latin and Greek
    (0x2000, 0x20BE),  # Punctuation, superscripts and currencies
    (0x2100, 0x27FF),  # Symbols
    (0x3000, 0x30FF),  # CJK punctuation and kana
    (0x4E00, 0x9FA5),  # Han
    (0xAC00, 0xD7A3),  # Hangul
    (0xE000, 0xE0FF),  # Private use
    (0xFF00, 0xFFEF),  # Full-width forms
    (0x1D400, 0x1D7FF),  # Mathematical letters
    (0x1F300, 0x1F64F),  # Emoji
    (0x1FA70, 0x1FAFF),  # Emoji up to Unicode 16
    (0x20000, 0x2A6D6),  # More Han
]


def _part(rng: random.Random, extras: Sequence[str]) -> str:
    kind = rng.random()
    if kind < 0.5:
        return rng.choice(WORDS)
    if kind < 0.8:
        first, last = rng.choice(SCRIPTS)
        return "".join(chr(rng.randint(first, last)) for _ in range(rng.randint(1, 5)))
    if kind < 0.86:
        return rng.choice(CLUSTERS)
    if kind < 0.9:
        return rng.choice("a -=.\n0é中") * rng.randint(2, 30)
    extra = rng.choice(extras)
    return extra if kind < 0.98 else extra[:-1]


def seeded_texts(count: int, seed: int, extras: Sequence[str]) -> list[str]:
    """Returns strings of many scripts, with `extras`, whole and cut short, among them."""
    rng = random.Random(seed)
    texts = ["", " ", "\n", *extras]
    while len(texts) < count:
        parts = [rng.choice(SPACES) + _part(rng, extras) for _ in range(rng.randint(1, 8))]
        text = "".join(parts) + rng.choice(SPACES)
        texts.append(rng.choice([text, text.lstrip(" "), text.strip()]))
    return texts
