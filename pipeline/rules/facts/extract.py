"""Facts from what users say of themselves, decide or require. It would rather miss a fact than invent one."""

import re

from prebrief.pipeline.rules.facts.clauses import Clause, asserted_clauses, is_make_believe
from prebrief.pipeline.rules.facts.foreign import foreign_findings
from prebrief.pipeline.rules.facts.index import may_state, rules_for
from prebrief.pipeline.rules.facts.naming import value_of
from prebrief.pipeline.rules.facts.rule import finding
from prebrief.pipeline.rules.facts.values import statement
from prebrief.pipeline.rules.text import sentences
from prebrief.pipeline.rules.text.pasted import without_pasted
from prebrief.pipeline.rules.text.secrets import holds_secret
from prebrief.schemas.fact import Finding

MOST_FINDINGS = 12
LONGEST_FINDING = 300

# "Remember, small things count" is advice. A note speaks of the user, or has a name or a figure.
_PARTICULAR = re.compile(r"\b(?:[Ii]|[Mm]y|[Ww]e|[Oo]ur)\b|\d| [A-Z]")
_ADDS = re.compile(
    r"\b(?:(?:i|we)(?:'m| am)? also|as well|on the side|second job|(?:at|on) weekends)\b|\btoo\W*$", re.I
)
_ORDER = re.compile(r"(?:use|reply in|answer in|respond in|write in|address me|give me) ", re.I)


def extract(text: str) -> list[Finding]:
    """From one user message. Of a long one, only the opening and the end are read."""
    text = sentences.plain(sentences.without_quoted_lines(sentences.ends(text)))
    if not (may_state(text) or foreign_findings(text)) or is_make_believe(text):
        return []
    text = without_pasted(text)
    found = foreign_findings(text)
    if may_state(text):
        for sentence in filter(may_state, sentences.sentences(sentences.own_words(text))):
            stated = [each for clause in asserted_clauses(sentence) for each in _read(clause)]
            if stated and not holds_secret(sentence):
                found += map(_as_added, stated) if _ADDS.search(sentence) else stated
    # Of two findings with one key, the later is the user's last word.
    latest = {each.key or each.text: each for each in found if len(each.text) <= LONGEST_FINDING}
    return list(latest.values())[:MOST_FINDINGS]


def _as_added(found: Finding) -> Finding:
    """A second job or home ends no first one."""
    can_add = found.key in ("employer", "occupation", "field", "home", "email", "phone", "car")
    return found._replace(key=f"{found.key}&{sentences.subject_of(value_of(found.text))}") if can_add else found


def _read(clause: Clause) -> list[Finding]:
    text = clause.text
    for rule in rules_for(text):
        if findings := rule.read(text):
            return findings
    if clause.lasting and _ORDER.match(text) and (order := statement(text)):
        return [finding(f"Requires: {order}", "requirement", None)]
    if clause.to_remember and text.count(" ") >= 2 and _PARTICULAR.search(text) and statement(text):
        return [finding(f'Asked to remember: "{text}"', "note", None)]
    return []
