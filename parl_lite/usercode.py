"""Running a user's own Python file, and pointing back into it when it fails."""

import hashlib
import sys
import traceback
from pathlib import Path
from types import ModuleType

from parl_lite.files import open_text, sha256

MODULE_PREFIX = "parl_lite_user_"


def run_file(path: Path) -> ModuleType:
    """Once for each content, so that an edited file is never served from an earlier import."""
    name = MODULE_PREFIX + hashlib.sha256(f"{path} {sha256(path)}".encode()).hexdigest()
    if name in sys.modules:
        return sys.modules[name]
    source = open_text(path, limit_mb=10).read()
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = str(path)
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))  # so that it can import the files beside it
    try:
        exec(compile(source, path, "exec"), vars(module))
    except Exception as error:
        del sys.modules[name]
        raise ValueError(blame(error) or f"{path}: {type(error).__name__}: {error}") from error
    return module


def blame(error: BaseException) -> str | None:
    """One line that points into the user's own file, if the error passed through one."""
    places = [
        f"{frame.f_code.co_filename}, line {line}"
        for frame, line in traceback.walk_tb(error.__traceback__)
        if frame.f_globals.get("__name__", "").startswith(MODULE_PREFIX)
    ]
    return f"{places[-1]}: {type(error).__name__}: {error}" if places else None
