"""Facts from what users say of themselves, decide or require. It would rather miss a fact than invent one."""

import re

from prebrief.pipeline.rules.facts.clauses import Clause, asserted_clauses, is_make_believe
from prebrief.pipeline.rules.facts.foreign import foreign_findings
from prebrief.pipeline.rules.facts.index import may_state, rules_for
from prebrief.pipeline.rules.facts.rule import finding
from prebrief.pipeline.rules.facts.values import statement
from prebrief.pipeline.rules.text import sentences
from prebrief.pipeline.rules.text.secrets import holds_secret
from prebrief.schemas.fact import Finding

MOST_FINDINGS = 12
LONGEST_FINDING = 300

# "Remember, small things count" is advice. A note speaks of the user, or has a name or a figure.
_PARTICULAR = re.compile(r"\b(?:[Ii]|[Mm]y|[Ww]e|[Oo]ur)\b|\d| [A-Z]")
_ORDER = re.compile(r"(?:use|reply in|answer in|respond in|write in|address me|give me) ", re.I)


def extract(text: str) -> list[Finding]:
    """From one user message. Of a long one, only the opening and the end are read."""
    text = sentences.plain(sentences.without_quoted_lines(sentences.ends(text)))
    found = foreign_findings(text)
    if may_state(text):
        for sentence in filter(may_state, sentences.sentences(sentences.own_words(text))):
            stated = [each for clause in asserted_clauses(sentence) for each in _read(clause)]
            if stated and not holds_secret(sentence):
                found += stated
    if not found or is_make_believe(text):
        return []
    # Of two findings with one key, the later is the user's last word.
    latest = {each.key or each.text: each for each in found if len(each.text) <= LONGEST_FINDING}
    return list(latest.values())[:MOST_FINDINGS]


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
