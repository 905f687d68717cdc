"""Times in Chinese, Japanese, Korean and Thai, put into the English phrases that `periods` reads."""

import re

from prebrief.pipeline.rules.recall.english import MONTHS

_DIGITS = {digit: value for value, digit in enumerate("一二三四五六七八九", 1)} | {"两": 2, "兩": 2, "几": 3}
_NUMBER = rf"\d{{1,2}}|[{''.join(_DIGITS)}十]{{1,3}}"
_YEARS_AGO = {"今年": 0, "올해": 0, "去年": 1, "昨年": 1, "작년": 1, "前年": 2}
_PARTS = {"初": "early", "上旬": "early", "초": "early", "中旬": "mid", "중순": "mid"}
_DATE = re.compile(
    rf"(?:(?P<year>(?:19|20)\d\d) ?[年년]|(?P<ago>{'|'.join(_YEARS_AGO)}))?[的の ]?"
    rf"(?<!\d)(?P<month>{_NUMBER}) ?[月월]份?"
    rf" ?(?:(?P<day>{_NUMBER}) ?[日号號일]|(?P<part>{'|'.join(_PARTS)}|下旬|底|末|말))?"
)
_UNITS = {
    "day": "天|日|일|วัน",
    "week": "周|週間?|星期|礼拜|주|สัปดาห์|อาทิตย์",
    "month": "月|달|개월|เดือน",
    "year": "年|년|ปี",
}
_AGO = {
    unit: re.compile(rf"({_NUMBER}) ?[个個ヶかカ]?(?:{names}) ?(?:[以之]?前|전|ที่แล้ว|ก่อน)")
    for unit, names in _UNITS.items()
}
_PHRASES = {
    re.compile(pattern): english
    for english, pattern in {
        "yesterday": "昨[天日晚夜]|어제|เมื่อวาน",
        "2 days ago": "前天|おととい|그저께",
        "last weekend": "上个?周末|先週末|지난 ?주말",
        "last week": "上[个個]?(?:周|週|星期|礼拜)|先週|지난 ?주|(?:สัปดาห์|อาทิตย์)(?:ที่แล้ว|ก่อน)",
        "this week": "[这這本][个個]?(?:周|週|星期)|今週|이번 ?주|สัปดาห์นี้",
        "last month": "上[个個]?月|先月|지난 ?달|เดือน(?:ที่แล้ว|ก่อน)",
        "this month": "[这這本][个個]?月|今月|이번 ?달|เดือนนี้",
        "last year": "去年|昨年|작년|ปี(?:ที่แล้ว|ก่อน)",
    }.items()
}
_THAI_MONTHS = "มกราคม กุมภาพันธ์ มีนาคม เมษายน พฤษภาคม มิถุนายน กรกฎาคม สิงหาคม กันยายน ตุลาคม พฤศจิกายน ธันวาคม"


def in_english(folded: str, year: int) -> tuple[str, str]:
    """The text without its times, and those times."""
    said: list[str] = []
    for unit, pattern in _AGO.items():
        # "9月前" is before September, and "9个月前" nine months ago.
        for match in (each for each in pattern.finditer(folded) if not re.fullmatch(rf"(?:{_NUMBER})月.?前", each[0])):
            if unit != "day" or "月" not in folded[max(0, match.start() - 1) : match.start()]:
                said.append(f"{_number(match[1])} {unit}s ago")
                folded = folded.replace(match[0], " " * len(match[0]))
    for number, name in enumerate(_THAI_MONTHS.split(), 1):
        folded = folded.replace(name, f" {number}月 ")
    said += [_date(match, year) for match in _DATE.finditer(folded)]
    folded = _DATE.sub(" ", folded)
    for pattern, english in _PHRASES.items():
        folded, count = pattern.subn(" ", folded)
        said += [english] * bool(count)
    return folded, "; ".join(said)


def _date(match: re.Match[str], this_year: int) -> str:
    if not 1 <= (month := _number(match["month"])) <= len(MONTHS):
        return ""
    year = match["year"] or (this_year - _YEARS_AGO[match["ago"]] if match["ago"] else "")
    part = _PARTS.get(match["part"], "late") if match["part"] else "in"
    return f"{_number(match['day']) if match['day'] else part} {MONTHS[month - 1]} {year}"


def _number(text: str) -> int:
    if text.isdigit():
        return int(text)
    tens, ten, ones = text.rpartition("十")
    return (_DIGITS.get(tens, 1) * 10 if ten else 0) + _DIGITS.get(ones, 0)
