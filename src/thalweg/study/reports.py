"""Drawing stored results: tables and self-contained pages."""

from pathlib import Path
from typing import TYPE_CHECKING

from thalweg.core.errors import InputError
from thalweg.disk.atomic import atomic_writer

if TYPE_CHECKING:
    from thalweg.study.results import Results

ENDINGS = (".html", ".csv", ".md", ".tex")


def write_report(results: "Results", path: Path) -> None:
    from thalweg.study.page import study_page
    from thalweg.study.result_tables import study_tables
    from thalweg.tables.writing import csv_bytes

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
