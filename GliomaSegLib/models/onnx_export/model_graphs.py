"""Writes the graphs of a model directory."""

from pathlib import Path

from ...utils.atomic import open_atomic_file
from ..architectures.linknet import LinkNet
from ..config import SHIPPED_MODEL_DIRECTORY, ModelConfig
from ..network_files import LINKNET_GRAPH_PATH, get_graph_path
from ..torch_backend import build_network
from .exporter import export_graph


def export_model_graphs(model: ModelConfig) -> dict[Path, bytes]:
    """Return the content of each graph file of `model`. The shipped model also has the graph of deepbet's networks."""
    names = {model.directory / get_graph_path(model, name): name for name in model.networks}
    graphs = {
        path: export_graph(build_network(name, model.networks[name]["architecture"])) for path, name in names.items()
    }
    if model.directory.samefile(SHIPPED_MODEL_DIRECTORY):
        graphs[LINKNET_GRAPH_PATH] = export_graph(LinkNet(), index_weights=True)
    return graphs


def save_model_graphs(model: ModelConfig) -> None:
    for path, graph in export_model_graphs(model).items():
        path.parent.mkdir(exist_ok=True)
        with open_atomic_file(path) as temporary_path:
            temporary_path.write_bytes(graph)
