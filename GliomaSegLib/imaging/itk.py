"""SimpleITK, imported on first use: aligned, skull-stripped NIfTI scans at 1 mm never need it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__all__ = ["sitk"]

if TYPE_CHECKING:
    import SimpleITK as sitk
else:

    class _LazySimpleITK:
        def __getattr__(self, name: str) -> Any:
            return getattr(import_module("SimpleITK"), name)

    sitk = _LazySimpleITK()
