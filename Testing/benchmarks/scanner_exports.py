"""Whole scanner exports against their NIfTI forms: python -m Testing.benchmarks.scanner_exports"""

import csv
import re
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

from GliomaSegLib import open_result
from GliomaSegLib.datasets.labelled_cases import find_labelled_cases
from GliomaSegLib.io.source_discovery import find_sources
from GliomaSegLib.models.config import ModelConfig
from GliomaSegLib.validation.scan_classifier import create_scan_classifier
from Testing.benchmarks.common import DATA_DIRECTORY, format_table, publish_tables
from Testing.support.scanner_exports import write_export
from Testing.support.scanner_images import SimulatedScanner
from Testing.support.scanner_protocols import AMBIGUOUS_PROTOCOL, PROTOCOLS
from Testing.support.studies import compute_region_dice, get_volumes, write_study

CASE_NAME = "BraTS-GLI-00300-000"
TARGET_DICE = 0.99
TARGET_CPU_SECONDS = 3
TIMED_FILE_COUNT = 3000


def run_command(*arguments):
    command = [sys.executable, "-m", "GliomaSegLib", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def run_batch(cohort, output_directory):
    """Return the rows of `volumes.csv`."""
    run_command("batch", cohort, "-o", output_directory)
    with (output_directory / "volumes.csv").open(encoding="utf-8-sig") as stream:
        return list(csv.DictReader(stream))


def compute_min_dice(result_directory, reference_directory):
    return compute_region_dice(open_result(result_directory).labels, open_result(reference_directory).labels).min()


def check_ambiguous_export(root, batch_row):
    """Follow each refusal's own remedy, and return whether both give the labels of the NIfTI form."""
    study_directory, reference = root / "dicom" / AMBIGUOUS_PROTOCOL.name, root / "nifti_out" / AMBIGUOUS_PROTOCOL.name
    refusal = run_command("segment", study_directory, "-o", root / "single")
    print(f"\nbatch: {batch_row['cause']}\nsegment: {refusal.stderr}")
    cell = re.search(r"column 'directory', and (\w+) .* in the column '(\w+)'", batch_row["cause"])
    option = re.search(r"(--series) (\w+=\w+)", refusal.stderr)
    if not (cell and option and refusal.returncode and batch_row["status"] == "failed"):
        return False
    (root / "choice.csv").write_text(f"directory,{cell[2]}\n{study_directory},{cell[1]}\n")
    rows = run_batch(root / "choice.csv", root / "dicom_out")
    (row,) = (row for row in rows if row["study"] == batch_row["study"])
    run_command("segment", study_directory, "-o", root / "single", *option.groups())
    scores = [compute_min_dice(path, reference) for path in (root / "dicom_out" / row["study"], root / "single")]
    print("Dice after the remedies: batch {:.4f}, segment {:.4f}.".format(*scores))
    return min(scores) >= TARGET_DICE


def measure_choosing(directory):
    """Return the CPU-seconds to read the headers below `directory` and choose, without the imports of a first call."""
    start = time.process_time()
    find_sources(directory, classify=create_scan_classifier(ModelConfig.open(None)))
    return time.process_time() - start


def write_large_export(scanner, output_directory):
    """Write the export with the largest headers, with enough perfusion volumes for `TIMED_FILE_COUNT` files."""
    protocol = PROTOCOLS["philips_ingenia_dutch"]
    rows = [replace(row, volume_count=57) if row.volume_count > 1 else row for row in protocol.series]
    write_export(replace(protocol, series=rows), scanner, output_directory)


def count_files(directory):
    return sum(path.is_file() for path in directory.rglob("*"))


def main(root):
    """Return whether every target is met."""
    (case,) = find_labelled_cases(DATA_DIRECTORY / "validation" / CASE_NAME)
    scanner = SimulatedScanner(get_volumes(case.get_sources().read()))
    for protocol in (*PROTOCOLS.values(), AMBIGUOUS_PROTOCOL):
        expected_volumes = write_export(protocol, scanner, root / "dicom" / protocol.name)
        write_study(expected_volumes, root / "nifti" / protocol.name, ".nii")
    write_large_export(scanner, root / "large")
    run_batch(root / "nifti", root / "nifti_out")
    batch_rows = run_batch(root / "dicom", root / "dicom_out")
    measure_choosing(root / "dicom" / "siemens_trio_blank")  # imports pydicom, and loads the classifier
    table, passed_count = [], 0
    for name, protocol in PROTOCOLS.items():
        (row,) = (row for row in batch_rows if row["study"].startswith(name))
        numbers = {sequence: int(number) for sequence, number in re.findall(r"(\w+)=(\d+)", row["series"])}
        is_correct = numbers == protocol.get_expected_numbers()
        dice = compute_min_dice(root / "dicom_out" / row["study"], root / "nifti_out" / name) if numbers else 0.0
        passed_count += is_correct and dice >= TARGET_DICE
        directory = root / "dicom" / name
        scanner_name = f"{protocol.manufacturer.split()[0]} {protocol.model}" + ", enhanced" * protocol.is_enhanced
        counts = len({series.number for series in protocol.series}), count_files(directory)
        choice = "correct" if is_correct else row["series"] or row["status"]
        table.append([scanner_name, protocol.language, *counts, choice, dice, f"{measure_choosing(directory):.1f}"])
    file_count, cpu_seconds = count_files(root / "large"), measure_choosing(root / "large")
    table.append(["The Ingenia's, with a longer perfusion scan", "", "", file_count, "", "", f"{cpu_seconds:.1f}"])
    header = ["Scanner", "Descriptions", "Series", "Files", "Choice", "Dice", "CPU-seconds"]
    publish_tables("inputs.md", exports=format_table(header, table))
    (ambiguous_row,) = (row for row in batch_rows if row["study"].startswith(AMBIGUOUS_PROTOCOL.name))
    is_remedied = check_ambiguous_export(root, ambiguous_row)
    print(f"\nCorrect at Dice {TARGET_DICE}: {passed_count} of {len(PROTOCOLS)}. Refused and remedied: {is_remedied}.")
    print(f"Choosing among {file_count} files took {cpu_seconds:.2f} CPU-seconds. The target is {TARGET_CPU_SECONDS}.")
    is_fast = file_count >= TIMED_FILE_COUNT and cpu_seconds < TARGET_CPU_SECONDS
    return passed_count == len(PROTOCOLS) and is_remedied and is_fast


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        sys.exit(not main(Path(directory)))
