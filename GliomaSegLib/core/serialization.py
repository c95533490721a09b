"""The JSON form of a record's elements. The keys are format 1's, and are independent of Python identifiers."""

from collections.abc import Mapping
from typing import Any

from .diameters import Diameters, LesionAnchor, LesionKind, Plane
from .findings import Finding, FindingKind
from .options import Options
from .provenance import PreprocessingStep, Provenance, StepKind
from .review_region import ReviewRegion
from .sequences import SequenceName

_DIAMETERS_DEFAULTS = {"plane": Plane.AXIAL, "kind": LesionKind.ENHANCING, "lesion_ml": None}
"""Release 0.1 measured only enhancing tumour, and only axially."""


def serialize_finding(finding: Finding) -> dict[str, Any]:
    return {
        "kind": str(finding.kind),
        "message": finding.message,
        "volume_ml": finding.volume_ml,
        "position_lps": finding.position_lps,
        "radius_mm": finding.radius_mm,
    }


def deserialize_finding(data: Mapping[str, Any]) -> Finding:
    return Finding(
        kind=FindingKind(data["kind"]),
        message=data["message"],
        volume_ml=data["volume_ml"],
        position_lps=data["position_lps"],
        radius_mm=data["radius_mm"],
    )


def serialize_review_region(region: ReviewRegion) -> dict[str, Any]:
    return {
        "kind": str(region.kind),
        "reason": region.reason,
        "volume_ml": region.volume_ml,
        "position_lps": region.position_lps,
        "radius_mm": region.radius_mm,
        "sequence": str(region.sequence),
    }


def deserialize_review_region(data: Mapping[str, Any]) -> ReviewRegion:
    return ReviewRegion(
        kind=FindingKind(data["kind"]),
        reason=data["reason"],
        volume_ml=data["volume_ml"],
        position_lps=data["position_lps"],
        radius_mm=data["radius_mm"],
        sequence=SequenceName(data["sequence"]),
    )


def serialize_diameters(diameters: Diameters) -> dict[str, Any]:
    data = {
        "longest_lps": diameters.longest_lps,
        "perpendicular_lps": diameters.perpendicular_lps,
        "slices": diameters.slice_count,
        "slice_mm": diameters.slice_spacing_mm,
        "plane": str(diameters.plane),
        "kind": str(diameters.kind),
        "lesion_ml": diameters.lesion_volume_ml,
    }
    return {key: value for key, value in data.items() if (key, value) not in _DIAMETERS_DEFAULTS.items()}


def deserialize_diameters(data: Mapping[str, Any]) -> Diameters:
    data = {**_DIAMETERS_DEFAULTS, **data}
    return Diameters(
        longest_lps=data["longest_lps"],
        perpendicular_lps=data["perpendicular_lps"],
        slice_count=data["slices"],
        slice_spacing_mm=data["slice_mm"],
        plane=Plane(data["plane"]),
        kind=LesionKind(data["kind"]),
        lesion_volume_ml=data["lesion_ml"],
    )


def serialize_anchor(anchor: LesionAnchor) -> dict[str, Any]:
    return {"kind": str(anchor.kind), "position_lps": anchor.position_lps}


def deserialize_anchor(data: Mapping[str, Any]) -> LesionAnchor:
    return LesionAnchor(LesionKind(data["kind"]), data["position_lps"])


def serialize_provenance(provenance: Provenance) -> dict[str, Any]:
    options = provenance.options
    return {
        "gliomaseg": provenance.package_version,
        "method": str(options.method),
        "model": provenance.model_version,
        "options": {
            "fusion": options.fusion,
            "small_enhancing": options.small_enhancing,
            "crf": options.crf,
            "bias_correction": options.bias_correction,
            "override_checks": options.override_checks,
            "enhancing_label": options.enhancing_label,
        },
        "device": options.device,
    }


def deserialize_provenance(data: Mapping[str, Any]) -> Provenance:
    options = Options(
        method=data["method"],
        device=data["device"],
        fusion=data["options"]["fusion"],
        small_enhancing=data["options"]["small_enhancing"],
        crf=data["options"]["crf"],
        bias_correction=data["options"]["bias_correction"],
        override_checks=data["options"]["override_checks"],
        enhancing_label=data["options"]["enhancing_label"],
    )
    return Provenance(package_version=data["gliomaseg"], model_version=data["model"], options=options)


def serialize_step(step: PreprocessingStep) -> dict[str, Any]:
    data = {
        "step": str(step.kind),
        "sequences": [str(sequence) for sequence in step.sequences] or None,
        "mean_shift_mm": step.mean_shift_mm,
        "transform_lps": step.transform_lps,
        "rotation_degrees": step.rotation_degrees,
    }
    return {key: value for key, value in data.items() if value is not None}


def deserialize_step(data: Mapping[str, Any]) -> PreprocessingStep:
    return PreprocessingStep(
        kind=StepKind(data["step"]),
        sequences=tuple(map(SequenceName, data.get("sequences", ()))),
        mean_shift_mm=data.get("mean_shift_mm"),
        transform_lps=data.get("transform_lps"),
        rotation_degrees=data.get("rotation_degrees"),
    )
