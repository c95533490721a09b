import json

from GliomaSegLib.core.findings import Finding, FindingKind
from GliomaSegLib.core.labels import Region
from GliomaSegLib.core.options import MethodName, Options
from GliomaSegLib.core.provenance import PreprocessingStep, Provenance, StepKind
from GliomaSegLib.core.record import RunRecord
from GliomaSegLib.core.review_region import ReviewRegion
from GliomaSegLib.core.sequences import SequenceName

RECORD = RunRecord(
    provenance=Provenance("0", "abc", Options(method=MethodName.FAST)),
    sequences=[SequenceName.T2],
    preprocessing_steps=[PreprocessingStep(StepKind.REGISTRATION, (SequenceName.T2,))],
    findings=[Finding(FindingKind.NO_TUMOUR, "")],
    at_least=[Region.WT],
    review_regions=[ReviewRegion(FindingKind.DISAGREEMENT, "", 1.0, [0.0, 0.0, 0.0], 8.0, SequenceName.T2)],
)


def test_to_json_writes_plain_values():
    assert repr(RECORD.to_json()) == repr(json.loads(json.dumps(RECORD.to_json())))


def test_from_json_restores_enums():
    assert repr(RunRecord.from_json(RECORD.to_json())) == repr(RECORD)
