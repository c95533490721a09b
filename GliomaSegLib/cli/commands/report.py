"""`gliomaseg report`."""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

DESCRIPTION = "Write OUT/report.html and OUT/report.pdf, of the mask as it is now."


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("result_directory", type=Path, metavar="OUT")
    parser.add_argument("--name", help="the patient or study to name in the heading; nobody is named otherwise")
    parser.add_argument("--overwrite", action="store_true", help="replace a report that GliomaSeg did not write")


def run_command(arguments: Namespace) -> None:
    from ...export.document import write_document
    from ...export.report import create_report
    from ...io.result_directory import PDF_REPORT_FILE, REPORT_FILE, open_result
    from ...utils.generated_files import is_generated_file

    html_path, pdf_path = (arguments.result_directory / name for name in (REPORT_FILE, PDF_REPORT_FILE))
    document = create_report(open_result(arguments.result_directory), arguments.name)
    write_document(document, html_path, overwrite=arguments.overwrite)
    print(html_path)
    if pdf_path.exists() and not is_generated_file(pdf_path) and not arguments.overwrite:
        # A PDF that the user printed from a browser must not block the HTML report.
        print(f"{pdf_path} is your own file, and was not updated. Replace it with --overwrite.", file=sys.stderr)
        return
    write_document(document, pdf_path, overwrite=arguments.overwrite)
    print(pdf_path)
