"""Facts from what users say of themselves, decide or require. It would rather miss a fact than invent one."""

from prebrief.pipeline.rules import prose
from prebrief.pipeline.rules.extraction_clauses import Clause, asserted_clauses, is_make_believe, opening_gate
from prebrief.pipeline.rules.extraction_foreign import foreign_findings
from prebrief.pipeline.rules.extraction_rules import RULES, noted
from prebrief.pipeline.rules.secrets import holds_secret
from prebrief.schemas.fact import Finding

MOST_FINDINGS = 12

_may_state = opening_gate(RULES)


def extract(text: str) -> list[Finding]:
    """From one user message. Of a long one, only the opening and the end are read."""
    text = prose.plain(prose.ends(text))
    found = foreign_findings(text)
    if _may_state(text):
        for sentence in prose.sentences(prose.own_words(text)):
            if _may_state(sentence):
                stated = [finding for clause in asserted_clauses(sentence) for finding in _read(clause)]
                if stated and not holds_secret(sentence):
                    found += stated
    if not found or is_make_believe(text):
        return []
    # Of two findings with one key, the later is the user's last word.
    return list({finding.key or finding.text: finding for finding in found}.values())[:MOST_FINDINGS]


def _read(clause: Clause) -> list[Finding]:
    words = clause.text.lower().split(" ", 5)
    opening = "must" if "must" in words[1:5] and words[0] != "we" else words[0]
    for rule in RULES.get(" ".join(words[:2])) or RULES.get(opening, ()):
        if findings := rule.read(clause.text):
            return findings
    return noted(clause.text) if clause.to_remember else []
