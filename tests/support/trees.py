"""Reading the content tree of a structured report. Concepts are given by their code values."""


def descendants(item):
    for child in item.get("ContentSequence", []):
        yield child
        yield from descendants(child)


def concept(item):
    names = item.get("ConceptNameCodeSequence")
    return names[0].get("CodeValue") if names else None


def find(item, code_value):
    """The descendants with this concept name."""
    return [child for child in descendants(item) if concept(child) == code_value]


def value(item):
    """The code value of a CODE item."""
    return item.ConceptCodeSequence[0].CodeValue


def number(item):
    measured = item.MeasuredValueSequence[0]
    return float(measured.get("FloatingPointValue", measured.NumericValue))


def words(report):
    """All its text."""
    return "\n".join(item.TextValue for item in descendants(report) if "TextValue" in item)


def target(report, item):
    """The item itself, or the one that it points at by reference; None if there is none."""
    if "ReferencedContentItemIdentifier" not in item:
        return item
    found = report
    for position in item.ReferencedContentItemIdentifier[1:]:
        children = found.get("ContentSequence", [])
        if not 1 <= position <= len(children):
            return None
        found = children[position - 1]
    return found
