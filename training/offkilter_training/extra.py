"""The plain install has this package but not what it needs."""

from importlib.util import find_spec

from offkilter.errors import InputError


def require_train_extra() -> None:
    if not all(find_spec(module) for module in ("torch", "onnxscript", "pydantic")):
        raise InputError("training needs PyTorch: install the `train` extra, offkilter[train]")
