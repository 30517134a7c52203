"""Typed TOML files, with errors that name the file, the key and the cause."""

import difflib
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError

from oncofusion.errors import OncoFusionError

_MAX_BYTES = 16 * 2**20


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)


def read_settings[SettingsT: Settings](
    path: Path | None, kind: type[SettingsT], overrides: Mapping[str, object] = {}
) -> SettingsT:
    if path and path.stat().st_size > _MAX_BYTES:
        raise OncoFusionError(f"{path}: larger than the limit of {_MAX_BYTES >> 20} MB.")
    try:
        stated = tomllib.loads(path.read_text(encoding="utf-8-sig")) if path else {}
        return kind.model_validate({**stated, **overrides})
    except UnicodeDecodeError:
        raise OncoFusionError(f"{path}: not UTF-8 text. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise OncoFusionError(f"{path}: not valid TOML: {error}") from None
    except ValidationError as error:
        problems = [
            f"{path or kind.__name__}: {_explain(problem, kind)}" for problem in error.errors()
        ]
        raise OncoFusionError("\n".join(problems)) from None


def _explain(problem: Any, kind: type[Settings]) -> str:
    key = ".".join(map(str, problem["loc"]))
    if problem["type"] == "extra_forbidden":
        close = difflib.get_close_matches(key, _keys(kind), n=1)
        return f"unknown key {key!r}." + (f" Did you mean {close[0]!r}?" if close else "")
    if problem["type"] == "value_error":
        return f"{key}: {problem['ctx']['error']}" if key else str(problem["ctx"]["error"])
    if problem["type"] == "missing":
        return f"the key {key!r} is required."
    return f"{key} = {problem['input']!r}: {problem['msg']}."


def _keys(kind: type[Settings]) -> list[str]:
    keys = list(kind.model_fields)
    for name, field in kind.model_fields.items():
        if isinstance(field.default, Settings):
            keys += [f"{name}.{key}" for key in _keys(type(field.default))]
    return keys
