"""The words by which a later message can name a fact: those of its value, and those of its topic."""

import re
import unicodedata
from typing import NamedTuple

from prebrief.pipeline.rules.text.sentences import word_list
from prebrief.pipeline.rules.text.stop_words import COMMON_WORDS
from prebrief.schemas.fact import Fact

EMAIL = r"[\w.+-]{1,64}@[\w-]+(?:\.[\w-]+)+"
_RUN = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_TOKEN = re.compile(rf"([{_RUN}]+)|(?a:{EMAIL})|\d+(?:[,.]\d{{3}})*|(?:[^\W\d_{_RUN}]|[\u0900-\u0dff])+")
# What the wording of a fact adds to the user's own words.
_FRAME = word_list("""
name named called goes pronouns years old birthday born grew speaks speak language lives live time zone address email
phone number works work longer studies graduated teaches runs owns learning training saving goal allergic takes eat
drink stopped drives rides uses use used favourite favorite prefers likes dislikes plays decided chose switched budget
deadline requires requirement asked remember user
""")
# A fact's key or value, and the words that speak of it without naming it.
_TOPICS = {
    "home": "live living moved moving relocated home address city location vivo mudé mudado dirección moro mudei morada"
    " endereço habite déménagé adresse wohne wohnort gezogen umgezogen abito trasferito verhuisd живу переехал адрес"
    " 搬 住 地址 引っ越 이사 주소",
    "employer": "job work employer quit resigned fired laid retired unemployed trabajo despidieron emprego trabalho"
    " demitido travail démissionné arbeit gekündigt lavoro работа уволился 工作 辞职 离职 退職 転職 퇴사",
    "email": "email mail correo courriel почта 邮箱 メール 이메일",
    "phone": "phone mobile teléfono telefone téléphone telefonnummer телефон 电话 電話 전화",
    "address": "address moved dirección morada endereço adresse indirizzo адрес 地址 住所 주소",
    "name": "name nombre nome nom имя 名字 名前 이름",
    "budget": "budget presupuesto orçamento бюджет 预算 予算 예산",
    "deadline": "deadline plazo prazo frist срок 截止",
    "birthday": "birthday cumpleaños aniversário anniversaire geburtstag 生日",
    "age": "age birthday",
    "allergy": "allergy allergies alergia alérgico аллергия 过敏 アレルギー 알레르기",
    "marital": "married wedding divorce separated widowed engaged",
    "car": "car",
    "diet": "diet meat steak chicken fish bacon carne viande fleisch мясо 肉",
    "pregnant": "birth baby born newborn miscarriage postpartum",
}
_TOPICS["occupation"] = _TOPICS["employer"]


class Names(NamedTuple):
    value: frozenset[str]
    telling: frozenset[str]
    """The names and figures in the value. One of them is enough to name it."""
    topic: frozenset[str]


def stems(text: str) -> set[str]:
    """Openings of words without their accents, so that "penicilina" meets "penicillin". Unspaced scripts give pairs."""
    found: set[str] = set()
    for token in _TOKEN.finditer(text.lower()):
        word = token[0]
        if token[1]:
            found.update(word[at : at + 2] for at in range(max(1, len(word) - 1)))
        elif "@" in word or word[0].isdigit():
            found.add(word if "@" in word else re.sub("[,.]", "", word))
        elif len(word) > 1 and word not in COMMON_WORDS:
            found.add(_stem(word))
    return found


def stems_said(text: str) -> set[str]:
    """With single Han characters, since one can be a whole value."""
    return stems(text) if text.isascii() else stems(text) | set(re.findall("[\u3400-\u9fff]", text))


def value_of(text: str) -> str:
    """The words that are left of a fact without its wording: "penicillin", from "Is allergic to penicillin"."""
    words = [word.strip('",:;.()') for word in text.split()]
    own = [
        word
        for at, word in enumerate(words)
        if word.lower() not in COMMON_WORDS and (word.lower() if at == 0 else word) not in _FRAME
    ]
    return " ".join(own)


def names_of(fact: Fact) -> Names:
    value = value_of(fact.text)
    telling = [word for word in value.split() if re.search(r"^[A-Z]|\d\d\d|@", word) and not fact.text.startswith(word)]
    subjects = re.split("[:&! ]", fact.key or "")
    topic = " ".join(_TOPICS.get(subject, "") for subject in subjects)
    return Names(frozenset(stems(value)), frozenset(stems(" ".join(telling))), frozenset(stems(topic)))


def _stem(word: str) -> str:
    if word.isascii():
        return word.removesuffix("s")[:6]
    bare = "".join(each for each in unicodedata.normalize("NFD", word) if not "\u0300" <= each <= "\u036f")
    # Other alphabets decline their names.
    return bare.removesuffix("s")[:6] if bare.isascii() else bare[:5]
