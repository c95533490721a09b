"""Adds the graphs to a model directory, so that it runs without torch."""

from argparse import ArgumentParser
from pathlib import Path

from ...utils.errors import InputError, describe_error
from ..config import ModelConfig
from .model_graphs import save_model_graphs

if __name__ == "__main__":
    parser = ArgumentParser(prog=f"python -m {__package__}", description=__doc__)
    parser.add_argument("model_directory", nargs="?", type=Path, help="by default, the shipped model")
    try:
        save_model_graphs(ModelConfig.open(parser.parse_args().model_directory))
    except (InputError, OSError) as error:
        parser.error(describe_error(error))
