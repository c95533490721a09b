import pytest

from GliomaSegLib.core.sequences import SequenceName
from GliomaSegLib.io.sequence_names import OTHER_SEQUENCE, SEQUENCE_ALIASES, group_names_by_sequence, parse_sequence

NAMES_BY_SEQUENCE = {
    "t1": "t1; case-t1n; sub-01_T1w; T1_AX_SE; T1 pre; t1_pre_gad; MPRAGE; T1 FLAIR; T1 non-contrast; T1_wo_Gd; "
    "preop_t1; post-op T1; 3: AX T1; T1WI; 3DT1; patientT1; T1 SANS GADO; T1 ohne KM; T1 vor KM; T1 C-; "
    "T1 POST FOSSA; T1 zonder Gd; T1 senza MdC; T1 s/c; T1 avant injection; T1 без контраста; T1平扫; sT1W_3D_TFE; "
    "T1 C-SPINE; BRAIN W/WO CONTRAST T1; T1 FOV 24 cm; T1 -C; sub-01_ce-none_T1w",
    "t1ce": "t1ce; x-t1c; T1_POST_GAD; sub-01_ce-gadolinium_T1w; T1+C; t1Gd; T1 with contrast; cT1; MPRAGE post; "
    "t1_mprage_KM; T1C; t1-ce; T1 C+; preop_t1ce; T1PostContrast; P1_pre_t1c; 3D T1 Dotarem; T1 W/C; "
    "T1 après injection; T1 con contraste; T1 +K; T1 ohne FS KM; T1 mdc; T1造影; T1 контраст; T1 C+ pre-op",
    "t2": "t2; x-t2w; AX T2 FSE; T2_post; sub-01_T2w",
    "flair": "FLAIR; x-t2f; T2_FLAIR; t2flair; t2_tirm_tra_dark-fluid; sub-01_FLAIR; FLAIR post gad; case_fla",
    OTHER_SEQUENCE: "sub-01_dseg; T1_e2_ph; "
    "case_seg; t1_mask; t1ce_brainmask; DWI; T2star; T2*; localizer; T1 post SUB; flair-label; ADC",
    None: "scan3; image_0001; t10; T1_to_T2",
}


@pytest.mark.parametrize(
    ("name", "expected"),
    [(name.strip(), sequence) for sequence, names in NAMES_BY_SEQUENCE.items() for name in names.split(";")],
)
def test_parse_sequence(name, expected):
    assert parse_sequence(name) == expected


def test_every_alias_parses():
    assert all(isinstance(parse_sequence(alias), SequenceName) for alias in SEQUENCE_ALIASES)


@pytest.mark.parametrize("prefix", ["post_07_", "seg study-", "T2-trial_", "CT_004_", "Müller, Gd "])
def test_common_prefix_ignored(prefix):
    names = {key: prefix + key for key in ("t1", "t1ce", "t2", "flair", "seg")}
    assert group_names_by_sequence(names) == {key: [key] for key in ("t1", "t1ce", "t2", "flair")} | {
        OTHER_SEQUENCE: ["seg"]
    }
