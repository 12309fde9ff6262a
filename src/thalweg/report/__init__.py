"""Drawing stored results: tables and self-contained pages."""

from pathlib import Path
from typing import TYPE_CHECKING

from thalweg.atomic import atomic_writer
from thalweg.errors import InputError

if TYPE_CHECKING:
    from thalweg.report.results import Results

ENDINGS = (".html", ".csv", ".md", ".tex")


def write_report(results: "Results", path: Path) -> None:
    from thalweg.data.writing import csv_bytes
    from thalweg.report.study_page import study_page
    from thalweg.report.study_tables import study_tables

    ending = path.suffix.lower()
    if ending not in ENDINGS:
        raise InputError(f"a report's name must end in one of {', '.join(ENDINGS)}, and {path} does not")
    if ending == ".csv":
        content = csv_bytes(results.summary)
    elif ending == ".html":
        content = study_page(results).encode()
    else:
        tables = study_tables(results)
        content = "\n".join(table.markdown() if ending == ".md" else table.latex() for table in tables).encode()
    with atomic_writer(path) as file:
        file.write(content)
