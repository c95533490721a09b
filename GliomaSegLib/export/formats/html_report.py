"""The report as export formats."""

from pathlib import Path

from ...core.result import Result
from ..interface import Exporter, ExportOptions


class HtmlReportExporter(Exporter):
    suffix = ".html"
    description = "Report (HTML)"

    def write(self, result: Result, path: Path, options: ExportOptions) -> None:
        from ..report import write_report

        write_report(result, path)


class PdfReportExporter(HtmlReportExporter):
    suffix = ".pdf"
    description = "Report (PDF)"
