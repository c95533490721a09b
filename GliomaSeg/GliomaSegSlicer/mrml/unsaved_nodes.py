"""A group of nodes and observers that exist only while a step shows them."""

from collections.abc import Callable
from typing import Any


class UnsavedNodes:
    def __init__(self, scene: Any) -> None:
        self.scene = scene
        self._nodes: list[Any] = []
        self._observers: list[tuple[Any, int]] = []

    def add(self, class_name: str, name: str) -> Any:
        """Add a node with its display node. Neither is saved with the scene, or listed in a selector."""
        node = self.scene.AddNewNodeByClass(class_name, name)
        node.SetSaveWithScene(False)
        node.SetHideFromEditors(True)
        node.CreateDefaultDisplayNodes()
        node.GetDisplayNode().SetSaveWithScene(False)
        self._nodes += [node.GetDisplayNode(), node]
        return node

    def observe(self, node: Any, event: int, callback: Callable[[], object]) -> None:
        self._observers.append((node, node.AddObserver(event, lambda *_: callback())))

    def remove(self) -> None:
        for node, tag in self._observers:
            node.RemoveObserver(tag)
        for node in self._nodes:
            if self.scene.IsNodePresent(node):  # closing the scene removes them first
                self.scene.RemoveNode(node)
        self._nodes, self._observers = [], []
