"""A scene of real MRML with the module logics that Slicer's application would register."""

from pathlib import Path
from types import SimpleNamespace

import slicer
from GliomaSegSlicer.mrml.images import volume_to_image, write_node

MODULE_LOGIC_CLASSES = {
    "Colors": slicer.vtkSlicerColorLogic,
    "Volumes": slicer.vtkSlicerVolumesLogic,
    "Terminologies": slicer.vtkSlicerTerminologiesModuleLogic,
    "Segmentations": slicer.vtkSlicerSegmentationsModuleLogic,
    "Markups": slicer.vtkSlicerMarkupsLogic,
    "Tables": slicer.vtkSlicerTablesLogic,
}


def create_scene(directory):
    scene, application = slicer.vtkMRMLScene(), slicer.vtkSlicerApplicationLogic()
    cache, data_io = slicer.vtkCacheManager(), slicer.vtkDataIOManager()
    cache.SetRemoteCacheDirectory(str(directory))
    data_io.SetCacheManager(cache)
    scene.SetCacheManager(cache)
    scene.SetDataIOManager(data_io)
    application.SetMRMLScene(scene)
    application.SetTemporaryPath(str(directory))
    slicer.mrmlScene, slicer.modules = scene, SimpleNamespace(application=application)
    for name, logic_class in MODULE_LOGIC_CLASSES.items():
        logic = logic_class()
        logic.SetMRMLApplicationLogic(application)
        logic.SetMRMLScene(scene)
        application.SetModuleLogic(name, logic)
        setattr(slicer.modules, name.lower(), logic)
    for class_name in ("vtkMRMLSliceNode", "vtkMRMLSliceCompositeNode"):
        add_view(scene, class_name, "Red")
    add_view(scene, "vtkMRMLLayoutNode", "vtkMRMLLayoutNode")
    return scene


def add_view(scene, class_name, tag):
    node = getattr(slicer, class_name)()
    node.SetSingletonTag(tag)
    return scene.AddNode(node)


def add_volumes(scene, volumes, prefix="scan_"):
    nodes = {name: scene.AddNewNodeByClass("vtkMRMLScalarVolumeNode", prefix + name) for name in volumes}
    for name, node in nodes.items():
        write_node(node, volumes[name])
    return nodes


def add_dicom_hierarchy(scene, nodes, uid, date=""):
    """Add `nodes` to the subject hierarchy as Slicer's DICOM module does."""
    hierarchy = scene.GetSubjectHierarchyNode()
    study = hierarchy.CreateStudyItem(hierarchy.CreateSubjectItem(hierarchy.GetSceneItemID(), "patient"), uid)
    hierarchy.SetItemUID(study, "DICOM", uid)
    hierarchy.SetItemAttribute(study, "DICOM.StudyDate", date)
    for number, node in enumerate(nodes.values()):
        hierarchy.SetItemUID(hierarchy.CreateItem(study, node), "DICOM", f"{uid}.{number}")
    return nodes


def create_editor(scene, segmentation, source):
    """Return the logic of a Segment Editor widget."""
    editor = slicer.vtkSlicerSegmentEditorLogic()
    editor.SetMRMLScene(scene)
    editor.SetSegmentEditorNode(scene.AddNewNodeByClass("vtkMRMLSegmentEditorNode"))
    editor.SetSegmentationNode(segmentation)
    editor.SetSourceVolumeNode(source)
    return editor


def paint_segment(editor, segment, mask):
    """Simulate a brush stroke that adds `mask` to `segment`."""
    editor.SaveStateForUndo()
    editor.SetCurrentSegmentID(segment)
    editor.ModifySegmentByLabelmap(
        editor.GetSegmentationNode(), segment, volume_to_image(mask), editor.ModificationModeAdd, False, False
    )


def save_and_reopen(scene, file):
    assert scene.WriteToMRB(str(file))
    scene.Clear(0)
    assert scene.GetNumberOfNodesByClass("vtkMRMLSegmentationNode") == 0
    assert scene.ReadFromMRB(str(file), True)


def open_scene_v1(scene):
    """Load the saved scene of format 1: two results on a small synthetic study, with the Paint effect active."""
    assert scene.ReadFromMRB(str(Path(__file__).parents[1] / "fixtures" / "scene_v1" / "scene.mrb"), True)
