"""Splitting cases by patient, so that no patient is on both sides of a split."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from ..datasets.study_names import parse_study_name
from ..utils.errors import InputError
from .cases import TrainingCase


def split_folds(cases: Sequence[TrainingCase], count: int, patients: Mapping[str, str]) -> list[list[TrainingCase]]:
    """Return `count` folds, stratified by the tumour's enhancing fraction so that each has low grades."""
    groups = _group_by_patient(cases, patients)
    return [[case for group in groups[fold::count] for case in group] for fold in range(count)]


def split_tuning_cases(
    cases: Sequence[TrainingCase], count: int, patients: Mapping[str, str]
) -> tuple[list[TrainingCase], list[TrainingCase]]:
    """Return the training cases, and the cases of `count` patients with subregion labels, stratified, for tuning."""
    groups = _group_by_patient(cases, patients)
    eligible = [group for group in groups if all(case.has_subregions for case in group)]
    if not 0 <= count <= min(len(eligible), len(groups) - 1):
        raise InputError(
            f"--tuning-cases is {count}, but must be 0 to {min(len(eligible), len(groups) - 1)}: there are "
            f"{len(groups)} patients, {len(eligible)} with a T1ce and all three labels, and training needs one."
        )
    strata = (eligible[index * len(eligible) // count : (index + 1) * len(eligible) // count] for index in range(count))
    tuning_cases = [case for stratum in strata for case in min(stratum, key=len)]
    return [case for case in cases if case not in tuning_cases], tuning_cases


def _group_by_patient(cases: Sequence[TrainingCase], patients: Mapping[str, str]) -> list[list[TrainingCase]]:
    """Return each patient's cases, in the order of the enhancing fraction."""
    groups = defaultdict(list)
    for case in cases:
        groups[patients.get(case.name) or parse_study_name(case.name)[0]].append(case)
    return sorted(groups.values(), key=lambda group: (_get_enhancing_fraction(group[0]), group[0].name))


def _get_enhancing_fraction(case: TrainingCase) -> float:
    return case.region_sizes[-1] / max(1, case.region_sizes[0])
