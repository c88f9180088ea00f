"""What every built-in report must have."""

import re

from scenarios.report import glossary, tables


def assert_explained(findings):
    assert findings.summary and not re.search(r"\bnan\b", " ".join(findings.summary))
    for table in findings.tables.values():
        terms = glossary.explain(tables.brief(table.head(200)).columns, findings.meanings)
        assert terms.get(glossary.UNKNOWN) is None
    assert findings.figures
    for drawn in (*findings.figures.values(), *findings.animations.values()):
        assert drawn.caption.count(".") >= 1 and "{" not in drawn.caption
