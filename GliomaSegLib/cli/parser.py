"""The argument parser, and the registry of subcommands."""

from argparse import ArgumentParser

from ..utils.version import __version__
from .commands import batch, compare, demo, evaluate, export, followup, report, review, sample, segment, series, train

COMMANDS = {
    "segment": segment,
    "series": series,
    "demo": demo,
    "sample": sample,
    "review": review,
    "report": report,
    "export": export,
    "followup": followup,
    "compare": compare,
    "batch": batch,
    "evaluate": evaluate,
    "train": train,
}


def build_parser() -> ArgumentParser:
    parser = ArgumentParser(
        prog="gliomaseg", description="Segment adult glioma in MRI before surgery. Research use only."
    )
    parser.add_argument("--version", action="version", version=__version__)
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, module in COMMANDS.items():
        subparser = subparsers.add_parser(name, help=module.DESCRIPTION, description=module.DESCRIPTION)
        subparser.set_defaults(command=module.run_command)
        module.add_arguments(subparser)
    return parser
