"""Drawing stored results: tables and self-contained pages."""

from pathlib import Path
from typing import TYPE_CHECKING

from thalweg.core.errors import InputError
from thalweg.disk.atomic import atomic_writer

if TYPE_CHECKING:
    from thalweg.study.results import Results

ENDINGS = (".html", ".csv", ".md", ".tex")


def write_report(results: "Results", path: Path) -> None:
    from thalweg.report.tables import as_markdown
    from thalweg.study.page import study_page
    from thalweg.study.result_tables import study_tables
    from thalweg.study.verdicts import answer, verdict_tables
    from thalweg.tables.writing import csv_bytes

    ending = path.suffix.lower()
    if ending not in ENDINGS:
        raise InputError(f"a report's name must end in one of {', '.join(ENDINGS)}, and {path} does not")
    if ending == ".csv":
        content = csv_bytes(results.summary)
    elif ending == ".html":
        content = study_page(results).encode()
    else:
        tables = verdict_tables(results) + study_tables(results)
        if ending == ".md":
            parts = [
                *(as_markdown(line) + "\n" for line in answer(results).splitlines()),
                *(t.markdown() for t in tables),
            ]
        else:
            parts = [table.latex() for table in tables]
        content = "\n".join(parts).encode()
    with atomic_writer(path) as file:
        file.write(content)
