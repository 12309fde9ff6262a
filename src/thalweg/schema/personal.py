"""Knowing the columns that identify people or hold free text, which stay out of a model even if their values repeat."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any

from thalweg.schema.given_names import GIVEN_NAMES
from thalweg.tables.numbers import is_number
from thalweg.tables.spelling import NO, YES, folded, spelling, words_of
from thalweg.tables.times import patterns_of

_SOMEONE = (
    "first|last|full|given|family|middle|maiden|nick|sur|fore|user|display|legal|person|customer|client|patient|"
    "employee|student|member|contact|owner|author|doctor|physician|manager|passenger|respondent|participant|recipient|"
    "applicant|holder|teacher|parent|child|father|mother|spouse|driver|buyer|seller|sender"
)
_PERSON = f"{_SOMEONE}|your|f|l"
# What a column is called, as `words_of` gives it.
_NAMES_OF_DETAILS = {
    "names of people": (
        rf"\b({_PERSON})( s)? ?names?\b|\bnames? (of (the |your )?)?({_SOMEONE}|(household )?head( of household)?)$"
        r"|\b((vor|nach)name|pr[ée]nom|apellidos?|cognome|initials|姓名|氏名|фио|фамилия)\b"
    ),
    "contact details": r"\b(e ?mail|(tele|cell )?phone|mobile|tel|telefon|fax|ip)( (address|number|no|\d))?$",
    "addresses": r"\b(address|addr|street|adresse|anschrift|stra(ß|ss)e|dirección|direccion)( (line )?\d)?$",
    "personal numbers": (
        r"\b(ssn|nino|mrn|iban|passport|(credit |debit )?card|account|social security|nhs|tax|licen[cs]e|insurance)"
        r" (number|num|no|nr|#)$|^(ssn|nino|mrn|iban|passport|password|social security)$"
        r"|^((user|customer|account|network|domain) )?(log ?in|log ?on)( name)?$"
    ),
}
PERSONAL = frozenset(_NAMES_OF_DETAILS)
_NAME_OF_ANYTHING = re.compile(r"^(names?|nom|nombre|naam|nome)$")
_MAY_NAME_PEOPLE = re.compile(
    rf"{_NAME_OF_ANYTHING.pattern}|\b(by|assignee|interviewer|nurse|surgeon|rep|salesperson)$|^(who|{_SOMEONE})$"
)
_MAY_BE_FREE_TEXT = re.compile(
    r"\b(comments?|notes?|remarks?|feedback|suggestions?|specify|explain|describe|text|open ended|anything else)\b"
)
_NAME_OF_AN_AMOUNT = re.compile(
    r"\b(pop|population|total|sum|amount|value|count|price|cost|revenue|sales|income|assets|gdp|volume|size|bytes)\b"
)
_STARTS_OF_PLACES = frozenset(["san", "santa", "santo", "são", "sao", "st", "saint", "port", "fort", "lake", "mount"])
_ANY_NAME = re.compile("|".join([*_NAMES_OF_DETAILS.values(), _MAY_NAME_PEOPLE.pattern, _MAY_BE_FREE_TEXT.pattern]))
_STREET = r"street|st|road|rd|avenue|ave|lane|ln|drive|dr|boulevard|blvd|way|close|court|ct|place|pl|terrace|apt|suite"
_OCTET = r"(25[0-5]|2[0-4]\d|1?\d?\d)"
# Each covers only a few houses. British and Canadian ones have a look of their own; Dutch and ZIP+4 ones do not.
_PLAINLY_A_POSTCODE = re.compile(r"[A-Z]{1,2}\d[A-Z\d]? \d[ABD-HJLNP-UW-Z]{2}|[A-Z]\d[A-Z] \d[A-Z]\d")
_MAY_BE_A_POSTCODE = re.compile(
    r"(?i)[a-z]{1,2}\d[a-z\d]? ?\d[a-z]{2}|\d{4} ?[a-z]{2}|\d{5}-\d{4}|[a-z]\d[a-z] ?\d[a-z]\d"
)
_NAME_OF_A_POSTCODE = re.compile(r"\b(zip|post(al)? ?code)")
# What its cells look like.
_DETAILS = {
    "contact details": re.compile(
        rf"[^@\s]{{1,64}}@[^@\s]{{1,200}}\.\w{{2,}}|@\w+|({_OCTET}\.){{3}}{_OCTET}|([0-9a-f]{{0,4}}:){{4,7}}[0-9a-f]{{1,4}}"
        r"|\+\d[\d ().-]{7,20}(?<!\.\d)(?<!\.\d\d)|\(?\d{3}\)?[ .-]\d{3}[.-]\d{4}( ?x\d+)?|0\d{2,4}[ /]\d[\d -]{5,12}",
        re.IGNORECASE,
    ),
    "addresses": re.compile(
        rf"\d+\w?,? (?!wheel )\S.{{0,60}}\b({_STREET})\b.*|.{{0,60}}(stra(ß|ss)e|str\.|weg|gasse|straat|gatan) \d+.*"
        r"|(\d+,? )?(rue|calle|avenida|rua) .*\d.*|\d+,? (rue|calle|avenida|rua) .*",
        re.IGNORECASE | re.DOTALL,
    ),
    "personal numbers": re.compile(
        r"\d{3}-\d\d-\d{4}|(\d{4}[ -]){3}\d{1,7}|[A-Z]{2}\d\d( ?[A-Z\d]{4}){3,7} ?[A-Z\d]{0,3}"
        r"|[A-Z]{2}( ?\d\d){3} ?[A-D]"  # National Insurance
    ),
}
_FULL_NAME = re.compile(r"[^\W\d_][\w'\u2019.-]*,?( [^\W\d_][\w'\u2019.-]*,?){1,3}")
_VALUES_TO_JUDGE_BY = 200
_LONGEST_DETAIL = 300  # characters
_FEW = 8  # so few values under such a name are rather answers to a question about it: "Phone: yes, no, unknown"
_MANY_NAMES = 50  # of places and products, most have one word, and few tables have so many with two
_SHARE_WITH_A_GIVEN_NAME = 0.25  # the list has only the commonest
_MOST_WITH_A_DIGIT = 0.25  # of people's names, where it is a slip or tells namesakes apart
_FEWEST_DIGITS_OF_A_CODE = 9
_WORDS_IN_A_REMARK = 4  # fixed choices are mostly shorter
_LONGEST_SHORT_ANSWER = 5  # characters; no address, number or remark fits in so few
_MOST_DIGITS_OF_AN_AMOUNT = 5  # a phone or an account has more
_MOST_WORDS_IN_A_NAME = 5  # more make a sentence
_HALF = 0.5  # of a column's values; slips and placeholders keep a real column from matching throughout
_MOST = 0.8  # asked of weaker signs
_NEARLY_ALL = 0.9  # asked of the weakest, where the column's name gives no hint
_LEAST_VARIETY = 0.3  # distinct first words for each value; products repeat their maker's name
_SHARE_OF_ONE_LENGTH = 0.85  # one code in ten loses a leading zero
_FEWEST_DIGITS_OF_A_CARD = 13  # cards vary in length, but no amount is so long
_DIGITS_OF_TIMESTAMPS = (10, 13, 16, 19)  # since 1970, from seconds to nanoseconds


@lru_cache(maxsize=1 << 8)
def may_be_personal(name: str) -> bool:
    """By its name."""
    return _ANY_NAME.search(words_of(name)) is not None


def personal_reason(name: str, counts: Mapping[Any, float], is_mostly_blank: bool) -> str | None:
    """What a column holds, if that is people's details or free text."""
    values = list(counts)
    texts = [spelling(value)[:_LONGEST_DETAIL] for value in values[:: 1 + len(values) // _VALUES_TO_JUDGE_BY]]
    are_short = all(" " not in text and len(text) <= _LONGEST_SHORT_ANSWER for text in texts)
    if len(values) <= _FEW and are_short and not may_be_personal(name):
        return None  # which spares the columns of a wide table the rest
    words = words_of(name)
    for reason, pattern in _DETAILS.items():
        if _share(texts, pattern.fullmatch) >= _HALF:
            return reason
    are_answers = all(folded(text) in YES + NO for text in texts)
    are_amounts = _share(texts, _is_an_amount) >= _HALF
    for reason, named in _NAMES_OF_DETAILS.items():
        is_enough = len(values) > _FEW or reason == "names of people"
        if re.search(named, words) and is_enough and not are_answers and not are_amounts:
            return reason
    postcode = _MAY_BE_A_POSTCODE if _NAME_OF_A_POSTCODE.search(words) else _PLAINLY_A_POSTCODE
    if len(values) > _FEW and _share(texts, postcode.fullmatch) >= _HALF:
        return "addresses"
    if _are_names(texts, len(values), words):
        return "names of people"
    if len(values) > _FEW and _are_long_codes(texts) and not _NAME_OF_AN_AMOUNT.search(words):
        return "personal numbers"
    is_free_text = _is_free_text(counts, _MAY_BE_FREE_TEXT.search(words) is not None, is_mostly_blank)
    return "free text" if is_free_text and not all(map(patterns_of, texts[:_FEW])) else None  # a date has words too


def _share(texts: Sequence[str], fits: Callable[[str], Any]) -> float:
    return sum(bool(fits(text)) for text in texts) / len(texts)


def _is_an_amount(text: str) -> bool:
    return is_number(text) and len(text.partition(".")[0]) <= _MOST_DIGITS_OF_AN_AMOUNT


def _has_a_given_name(text: str) -> bool:
    words = folded(text).replace(",", " ").replace(".", " ").split()
    if words and words[0] in _STARTS_OF_PLACES:
        return False
    candidates = words if "," in text else words[:1] + words[-1:]
    return len(words) <= _MOST_WORDS_IN_A_NAME and not GIVEN_NAMES.isdisjoint(candidates)


def _are_names(texts: list[str], distinct: int, column_name: str) -> bool:
    given = _share(texts, _has_a_given_name)
    full = _share(texts, _FULL_NAME.fullmatch)
    if given >= (_SHARE_WITH_A_GIVEN_NAME if distinct > _FEW else _HALF) and distinct > 1:
        return True
    is_title_case = _share(texts, lambda text: all(word[0].isupper() for word in text.split())) >= _MOST
    if _NAME_OF_ANYTHING.search(column_name) and _are_symbols(texts):
        return False
    if _MAY_NAME_PEOPLE.search(column_name) and distinct > _FEW:
        return _share(texts, lambda text: text[:1].isalpha()) >= _MOST
    if _MAY_NAME_PEOPLE.search(column_name):
        are_labels = _share(texts, lambda text: folded(text).endswith(" " + column_name)) >= _HALF  # "First Owner"
        return full >= _MOST and is_title_case and not are_labels
    first_words = {text.partition(" ")[0] for text in texts}
    are_varied = len(first_words) > _LEAST_VARIETY * len(texts)
    return distinct > _MANY_NAMES and full >= _NEARLY_ALL and is_title_case and are_varied


def _are_symbols(texts: list[str]) -> bool:
    """Of genes or products: single words in capitals, many of them with a digit."""
    are_capitals = all(text.isupper() and " " not in text for text in texts)
    return are_capitals and _share(texts, re.compile(r"\d").search) > _MOST_WITH_A_DIGIT


def _are_long_codes(texts: list[str]) -> bool:
    """Whole numbers of one length, as those of cards and passports are. Amounts vary in length, or are round."""
    lengths = [len(text) for text in texts if text.isdecimal() and not text.endswith("000")]
    usual = max(set(lengths), key=lengths.count, default=0)
    is_a_timestamp = usual in _DIGITS_OF_TIMESTAMPS and all(text.startswith("1") for text in texts)
    cards = sum(length >= _FEWEST_DIGITS_OF_A_CARD for length in lengths)
    is_one_length = max(lengths.count(usual), cards) >= _SHARE_OF_ONE_LENGTH * len(texts)
    return usual >= _FEWEST_DIGITS_OF_A_CODE and is_one_length and not is_a_timestamp


def is_a_write_in(value: Any, count: float) -> bool:
    """Whether a value is one person's own words or details, in a column that also has fixed choices."""
    if not isinstance(value, str) or len(value) <= _LONGEST_SHORT_ANSWER:
        return False
    is_a_remark = count < 2 and len(value.split()) >= _WORDS_IN_A_REMARK
    return is_a_remark or any(pattern.fullmatch(value[:_LONGEST_DETAIL]) for pattern in _DETAILS.values())


def _is_free_text(counts: Mapping[Any, float], is_so_called: bool, is_mostly_blank: bool) -> bool:
    phrases = [count for value, count in counts.items() if isinstance(value, str) and " " in value.strip()]
    are_words = sum(isinstance(value, str) and not is_number(value) for value in counts) > len(counts) / 2
    once = sum(count < 2 for count in counts.values())
    if is_so_called and are_words and (once or len(counts) > _FEW or (phrases and is_mostly_blank)):
        return True
    if is_mostly_blank and are_words and 2 * len(phrases) >= len(counts) and once > max(_FEW, len(counts) / 2):
        return True  # the box beside "Other", whose answers are short but seldom the same
    write_ins = sum(is_a_write_in(value, count) for value, count in counts.items())
    return write_ins > 0.5 * sum(counts.values()) or (is_mostly_blank and write_ins >= max(2, len(counts) / 3))
