"""Generates `docs/reasons.md`, the manual's table of reasons. Run this module to print it."""

from pytest_maremark.record.reasons import REASONS

# The page has one section for each ruling, in this order.
_HEADING_BY_RULING = {
    "reject": "These reject the patch",
    "incomplete": "This leaves the run incomplete",
    "spec_review": "These ask for a review",
    "propose_freeze": "These ask a person to tolerate an old failure",
    None: "These are only listed",
    "accept": "These accept",
}


def reasons_page() -> str:
    lines = ["# Reasons", "", "Each finding has one of these reasons. This page is generated from the code."]
    for ruling, heading in _HEADING_BY_RULING.items():
        lines += ["", f"## {heading}", "", "| Reason | Meaning |", "|---|---|"]
        for name, reason in REASONS.items():
            if reason.ruling == ruling:
                lines.append(f"| `{name}` | {reason.meaning} |")
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    print(reasons_page(), end="")
