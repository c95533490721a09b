"""Finding nodes in the scene."""

from typing import Any


def get_nodes_by_class(scene: Any, class_name: str) -> list[Any]:
    collection = scene.GetNodesByClass(class_name)
    collection.UnRegister(None)  # returned with an extra reference, which would leak its nodes
    return list(collection)
