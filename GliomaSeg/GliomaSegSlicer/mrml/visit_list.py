"""The visits of the scene's follow-up, which are saved with it. The names below are part of the scene's format."""

from datetime import date
from typing import Any

import slicer

from GliomaSegLib.io.visit_dates import parse_date
from GliomaSegLib.utils.errors import InputError

from .dicom import get_study_date
from .scene_result import SceneResult

SINGLETON_TAG = "GliomaSegFollowUp"
VISIT_ROLE = "visit"
DATE_ATTRIBUTE = "GliomaSeg.VisitDate"
"""On a result's node: the date that the user typed. A DICOM date is never copied there."""
IS_ASSESSED, EARLIER_VISIT, LATER_VISIT, REGION = "assessed", "earlier", "later", "region"
"""The parameters: whether the follow-up is shown, the indices of the two visits in the views, and their region."""


class VisitList:
    def __init__(self, scene: Any) -> None:
        self.scene = scene

    @property
    def visits(self) -> list[SceneResult]:
        node = self._find_node()
        indices = range(node.GetNumberOfNodeReferences(VISIT_ROLE) if node else 0)
        return [SceneResult(visit) for index in indices if (visit := node.GetNthNodeReference(VISIT_ROLE, index))]

    def set_visits(self, visits: list[SceneResult]) -> None:
        """Replace the visits, in order of their dates if all have one."""
        if all(map(get_visit_date, visits)):
            visits = sorted(visits, key=lambda visit: get_visit_date(visit) or date.min)
        node = self._ensure_node()
        node.RemoveNodeReferenceIDs(VISIT_ROLE)
        node.UnsetAllParameters()
        for visit in visits:
            node.AddNodeReferenceID(VISIT_ROLE, visit.node.GetID())

    def get_parameter(self, name: str) -> str:
        node = self._find_node()
        return str(node.GetParameter(name)) if node else ""

    def set_parameter(self, name: str, value: object) -> None:
        self._ensure_node().SetParameter(name, str(value))

    def _find_node(self) -> Any:
        return self.scene.GetSingletonNode(SINGLETON_TAG, "vtkMRMLScriptedModuleNode")

    def _ensure_node(self) -> Any:
        if node := self._find_node():
            return node
        node = slicer.vtkMRMLScriptedModuleNode()
        node.SetSingletonTag(SINGLETON_TAG)
        node.SetName("GliomaSeg follow-up")
        return self.scene.AddNode(node)


def get_visit_date(visit: SceneResult) -> date | None:
    """Return the date that the user typed, or else that of the visit's DICOM study."""
    try:
        return parse_date(visit.node.GetAttribute(DATE_ATTRIBUTE) or get_study_date(visit.reference))
    except InputError:  # de-identification can leave an invalid DICOM date
        return None


def set_visit_date(visit: SceneResult, text: str) -> None:
    visit_date = parse_date(text)
    visit.node.SetAttribute(DATE_ATTRIBUTE, visit_date and visit_date.isoformat())
