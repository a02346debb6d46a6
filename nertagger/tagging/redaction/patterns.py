"""The built-in patterns. Each repeat in them is bounded, so they take linear time."""

import ipaddress
import re
from collections.abc import Callable, Iterator
from itertools import accumulate

import regex
import validators

from nertagger.text.characters import UNSPACED

Found = Iterator[tuple[int, int]]

# Chinese, Japanese, Thai and Korean words touch an address, and are no part of it.
_LETTER = rf"[\p{{L}}\p{{M}}\p{{N}}--{UNSPACED.pattern}--\p{{Hangul}}]"
_LABEL = rf"{_LETTER}[{_LETTER}\-_]{{0,62}}+"
_EMAIL = regex.compile(
    rf"[@＠](?<=(?P<local>[{_LETTER}_][{_LETTER}._%+'\-]{{0,127}}).)(?:{_LABEL}\.){{1,9}}"
    rf"(?!\d){_LABEL}",
    regex.V1,
)

# A long line may be wrapped inside a number. Short ones are more likely a column of figures.
_GAP = r"(?:(?<=[^\n]{20}) ?\r?\n {0,8}|[ \xa0\u202f.\-\u2010-\u2013/])"
_CHECKED_GAP = r"(?:\s{1,9}|[.-])"
# Where any number that is long enough may be. `re` finds these much faster than `regex` would.
_DIGITS = re.compile(r"[+(\d][\s.\-\u2010-\u2013/()+\d]{6,}")
_DATE = r"\d\d?[./-]\d\d?[./-]\d{4}(?!\d)"
_PHONE = regex.compile(
    r"(?<!\d\.?)(?:"
    # +44 (0)20 7946 0958
    rf"(?:\(\+(?=\d{{1,4}}\))|\+|00(?=[1-9]))\d(?:(?:{_GAP}|[()]){{0,3}}\d){{6,14}}"
    rf"|(?:1{_GAP}?)?\(\d{{2,5}}\)(?:{_GAP}?\d){{6,9}}"  # (555) 010-0199
    rf"|(?!{_DATE})0[1-9](?:{_GAP}{{0,3}}\d){{7,10}}"  # 020 7946 0958
    rf"|(?:1{_GAP})?\d{{3}}{_GAP}(?!000)\d{{3,4}}{_GAP}\d{{3,4}}"  # 555-010-0199
    rf"|\d{{2,3}}(?P<gap>[ .-])\d{{2,3}}(?:(?P=gap)\d\d){{2,3}}"  # 912 34 56 78
    r"|[2-9]\d\d-(?!\d\d00)\d{4}|\d{2,5}[ -]\d{6,8}|[6-9]\d{4}[ -]\d{5}"
    r"|(?<!\p{LC})\d{9,11}(?!\p{LC})"
    r")(?!\.?\d)"
)
_CARD = re.compile(
    rf"(?<!\d)(?=([2-6]\d{{12,18}}|[2-6]\d{{3}}(?:{_CHECKED_GAP}\d{{1,6}}){{2,4}})(?!\d))"
)
_IBAN = re.compile(
    r"(?<![A-Za-z0-9])"
    rf"(?=([A-Za-z]{{2}}[0-9]{{2}}(?:{_CHECKED_GAP}?[A-Za-z0-9]){{11,30}})(?![A-Za-z0-9]))"
)
_IBAN_START = re.compile(r"[0-9](?<=[A-Za-z]{2}[0-9])[0-9]")
_GROUP = re.compile(r"[^\W_]+")
_IPV4 = re.compile(r"(?<!\d)(?<!\d\.)\d{1,3}(?:\.\d{1,3}){3}(?!\.?\d)")
_IPV6 = regex.compile(
    r":(?<=(?<![0-9A-Za-z])(?P<first>[0-9A-Fa-f]{0,4}):)"
    r"(?:[0-9A-Fa-f]{0,4}:){1,6}(?:\d{1,3}(?:\.\d{1,3}){3}|[0-9A-Fa-f]{0,4})(?![0-9A-Za-z])"
)


def _emails(text: str) -> Found:
    for match in _EMAIL.finditer(text):
        yield match.start("local"), match.end()


def _numbers(pattern: re.Pattern[str] | regex.Pattern[str], text: str) -> Iterator[re.Match[str]]:
    for run in _DIGITS.finditer(text):
        yield from pattern.finditer(text, run.start(), run.end() + 2)


def _phones(text: str) -> Found:
    return (match.span() for match in _numbers(_PHONE, text))


def _cards(text: str) -> Found:
    for match in _numbers(_CARD, text):
        yield from _checked(match, range(13, 20), validators.card_number)


def _ibans(text: str) -> Found:
    for start in _IBAN_START.finditer(text):
        if match := _IBAN.match(text, start.start() - 2):
            yield from _checked(match, range(15, 35), validators.iban)


def _checked(match: re.Match[str], lengths: range, is_valid: Callable[[str], object]) -> Found:
    """Yield the first groups of a match that pass the checksum. Another number may follow them."""
    groups = list(_GROUP.finditer(match.string, *match.span(1)))
    for group, number in zip(groups, accumulate(group[0] for group in groups), strict=True):
        if len(number) in lengths and is_valid(number.upper()):
            yield match.start(), group.end()
            return


def _addresses(text: str) -> Found:
    for match in _numbers(_IPV4, text):
        if max(map(int, match[0].split("."))) < 256:
            yield match.span()
    for found in _IPV6.finditer(text):
        start = found.start("first")
        address = text[start : found.end()]
        try:
            ipaddress.IPv6Address(address)
        except ValueError:
            continue
        if sum(map(str.isdigit, address)) > 2:  # `a::b` and `[::2]` are code.
            yield start, found.end()


PATTERNS: dict[str, Callable[[str], Found]] = {
    "EMAIL": _emails,
    "IBAN": _ibans,
    "CARD": _cards,
    "IP": _addresses,
    "PHONE": _phones,
}
"""Each yields the start and end of its matches. Of equal ones, the first type is taken."""
