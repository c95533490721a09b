"""Slicer's `qt` module emulated with PySide6, so that the panel's tests run on real widgets with PythonQt's API.

A Qt property is an attribute that hides its getter, `connect` takes a signature, and an unknown name raises.
Slicer's own widgets are small stand-ins that have only what their C++ headers expose to Python.
"""

from enum import StrEnum
from types import SimpleNamespace

import slicer
import vtk
from PySide6 import QtCore, QtGui, QtUiTools, QtWidgets
from PySide6.QtCore import Property, Signal


class QObjectProxy:
    def __init__(self, target):
        object.__setattr__(self, "_target", target)

    def _has_property(self, name):
        # PythonQt keeps the name `singleShot` for QTimer's static method.
        return name != "singleShot" and self._target.metaObject().indexOfProperty(name) >= 0

    def __getattr__(self, name):
        if self._has_property(name):
            return self._target.property(name)
        method = getattr(self._target, name)
        return lambda *arguments: wrap_qobject(method(*map(unwrap_qobject, arguments)))

    def __setattr__(self, name, value):
        if not (self._has_property(name) and self._target.setProperty(name, unwrap_qobject(value))):
            raise AttributeError(f"{name} is no writable property of {type(self._target).__name__}")

    def connect(self, signature, slot):
        if "vtk" not in signature and self._target.metaObject().indexOfSignal(signature) < 0:
            raise AttributeError(f"{type(self._target).__name__} has no signal {signature}")
        getattr(self._target, signature.split("(")[0]).connect(slot)

    def disconnect(self, signature, slot):
        getattr(self._target, signature.split("(")[0]).disconnect(slot)


def wrap_qobject(value):
    return QObjectProxy(value) if isinstance(value, QtCore.QObject) else value


def unwrap_qobject(value):
    assert not isinstance(value, StrEnum), f"Pass Qt a plain str, not {value!r}."
    return value._target if isinstance(value, QObjectProxy) else value


class qMRMLWidget(QtWidgets.QWidget):
    def setMRMLScene(self, scene):
        self.scene = scene


class qMRMLNodeComboBox(QtWidgets.QLineEdit):
    nodeActivated = Signal(object)
    _id = ""

    def _set_node_id(self, node_id):
        self._id = node_id
        self.setText(self.currentNode().GetName() if node_id else "")

    currentNodeID = Property(str, lambda self: self._id, _set_node_id)

    def currentNode(self):
        return slicer.mrmlScene.GetNodeByID(self._id) if self._id else None

    def addAttribute(self, node_type, name):
        self.filter = node_type, name


class qMRMLSegmentEditorWidget(QtWidgets.QWidget):
    """Delegates to Slicer's real editor logic."""

    maximumNumberOfUndoStates = Property(
        int,
        lambda self: self.logic.GetMaximumNumberOfUndoStates(),
        lambda self, count: self.logic.SetMaximumNumberOfUndoStates(count),
    )

    def __init__(self, parent):
        super().__init__(parent)
        self.logic = slicer.vtkSlicerSegmentEditorLogic()
        self.setMRMLScene, self.setMRMLSegmentEditorNode = self.logic.SetMRMLScene, self.logic.SetSegmentEditorNode
        self.setSegmentationNode, self.setSourceVolumeNode = (
            self.logic.SetSegmentationNode,
            self.logic.SetSourceVolumeNode,
        )
        self.saveStateForUndo, self.undo, self.redo = self.logic.SaveStateForUndo, self.logic.Undo, self.logic.Redo
        self.segmentationNode = self.logic.GetSegmentationNode
        self.setCurrentSegmentID = self.logic.SetCurrentSegmentID
        self.mrmlSegmentEditorNode = self.logic.GetSegmentEditorNode
        self.removeViewObservations = lambda: None

    def setActiveEffectByName(self, name):
        self.logic.GetSegmentEditorNode().SetActiveEffectName(name)

    def setActiveEffect(self, effect):
        self.setActiveEffectByName(effect.name if effect else "")

    def activeEffect(self):
        name = self.logic.GetSegmentEditorNode().GetActiveEffectName()
        return SimpleNamespace(name=name) if name else None


class LayoutManager(QtCore.QObject):
    """Has the red view alone, with a real VTK interactor."""

    layoutChanged = Signal(int)

    def __init__(self):
        super().__init__()
        self.interactor, self.renderer = vtk.vtkGenericRenderWindowInteractor(), vtk.vtkRenderer()
        renderers = vtk.vtkRendererCollection()
        renderers.AddItem(self.renderer)
        self._view = SimpleNamespace(
            interactor=lambda: self.interactor,
            renderWindow=lambda: SimpleNamespace(GetRenderers=lambda: renderers),
            **dict.fromkeys(("setViewCursor", "unsetViewCursor", "scheduleRender", "forceRender"), lambda *_: None),
        )

    def sliceViewNames(self):
        return ("Red",)

    def sliceWidget(self, name):
        node = slicer.mrmlScene.GetSingletonNode(name, "vtkMRMLSliceNode")
        return SimpleNamespace(sliceView=lambda: self._view, mrmlSliceNode=lambda: node)


class _Loader(QtUiTools.QUiLoader):
    def createWidget(self, class_name, parent=None, name=""):
        if class_name not in globals():
            return super().createWidget(class_name, parent, name)
        widget = globals()[class_name](parent)
        widget.setObjectName(name)
        return widget


class _ClassProxy:
    def __init__(self, target):
        self._target = target

    def __call__(self, *arguments):
        return wrap_qobject(self._target(*map(unwrap_qobject, arguments)))

    def __getattr__(self, name):
        return getattr(self._target, name)


class _QtModule(SimpleNamespace):
    def __getattr__(self, name):
        for module in (QtCore, QtGui, QtWidgets):
            if name.startswith("Q") and hasattr(module, name):
                return _ClassProxy(getattr(module, name))
        raise AttributeError(name)


def load_ui(path):
    return wrap_qobject(_Loader().load(path))


def get_child_widgets(widget):
    children = unwrap_qobject(widget).findChildren(QtWidgets.QWidget)
    return SimpleNamespace(**{child.objectName(): wrap_qobject(child) for child in children})


qt = _QtModule(QFileDialog=SimpleNamespace(getSaveFileName=None, getOpenFileName=None, getExistingDirectory=None))
