"""How channels and importers mark words that are not the sender's own."""


def quotation(text: str, label: str = "") -> str:
    """The label says whose or what they are."""
    lines = [*([f"[{' '.join(label.split())}]"] if label else []), *text.strip().splitlines()]
    return "\n".join(f"> {line}".rstrip() for line in lines)
