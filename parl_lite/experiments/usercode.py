"""Running a user's own Python file, finding the files that it imports, and pointing into it when it fails."""

import ast
import hashlib
import importlib
import re
import sys
import traceback
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from parl_lite.support.files import open_text, sha256

MODULE_PREFIX = "parl_lite_user_"
LIMIT_MB = 10
NOT_THEIRS = re.compile(r"(site|dist)-packages|\..*|tmp\w{8}")  # folders of libraries, caches and scratch


class UserFile(NamedTuple):
    module: ModuleType
    imports: dict[str, str]  # the SHA-256 of each file that it imports, by its path from the folder


_files: dict[Path, UserFile] = {}
_imported: dict[Path, str] = {}  # each of their imports, and its SHA-256 when it was loaded


def run_file(path: Path) -> UserFile:
    """Once for each content, so that an edited file is never served from an earlier import."""
    folder, name = path.parent, MODULE_PREFIX + hashlib.sha256(f"{path} {sha256(path)}".encode()).hexdigest()
    known = _files.get(path)
    beside = _imports_of(path) | {folder / x for x in (known.imports if known else ())}
    _make_importable(folder, beside)  # each time, for an import inside a function
    if known and known.module.__name__ == name and known.imports == _hashes(beside, folder):
        return known

    source, before = open_text(path, LIMIT_MB).read(), _loaded(folder)
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = str(path)
    # Python trusts its cache of a file that was edited within the same second and kept its length.
    caching, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        exec(compile(source, path, "exec"), vars(module))
    except Exception as error:
        del sys.modules[name]
        raise ValueError(blame(error) or f"{path}: {type(error).__name__}: {error}") from error
    finally:
        sys.dont_write_bytecode = caching
        beside = (beside | (_loaded(folder) - before)) - {path}  # also those whose names it worked out
        imports = _hashes(beside, folder)
        _imported.update({folder / x: digest for x, digest in imports.items()})
    _files[path] = UserFile(module, imports)
    return _files[path]


def blame(error: BaseException) -> str | None:
    """One line that points into the user's own file, if the error passed through one."""
    places = [
        f"{frame.f_code.co_filename}, line {line}"
        for frame, line in traceback.walk_tb(error.__traceback__)
        if frame.f_globals.get("__name__", "").startswith(MODULE_PREFIX)
    ]
    return f"{places[-1]}: {type(error).__name__}: {error}" if places else None


def _make_importable(folder: Path, beside: set[Path]) -> None:
    """Let its own files win over any other folder's of the same names, and forget those that were edited."""
    names = {file.relative_to(folder).parts[0].removesuffix(".py") for file in beside}
    earlier = {name.partition(".")[0] for name, _ in _modules(*_imported)}
    earlier |= {Path(x).parts[0].removesuffix(".py") for known in _files.values() for x in known.imports}
    names |= {name for name in earlier if (folder / f"{name}.py").exists() or (folder / name).is_dir()}
    rivals = (
        place
        for place, entry in enumerate(sys.path)
        if not Path(entry).is_relative_to(sys.base_prefix) and not entry.endswith("-packages")
        if any(Path(entry, name + ending).exists() for name in names for ending in (".py", ""))
    )
    place = next(rivals, len(sys.path))
    if str(folder) not in sys.path[: place + 1]:
        sys.path.insert(place, str(folder))
    importlib.invalidate_caches()
    edited = any(
        file in _imported and not (file.is_file() and _imported[file] == sha256(file)) for file in beside
    )
    for name, file in _modules(*_imported):
        top = name.partition(".")[0]
        here = file == folder / f"{top}.py" or file.is_relative_to(folder / top)
        if (top in names and not here) or (edited and file in beside):
            del sys.modules[name]
            if not getattr(sys.modules.get(top), "__file__", None):  # a plain folder
                sys.modules.pop(top, None)


def _imports_of(path: Path) -> set[Path]:
    """Read from the source, so that an import inside a function is found before that has run."""
    found, waiting = {path}, [path]
    while waiting:
        for file in set(_named_in(waiting.pop(), path.parent)) - found:
            found.add(file)
            waiting.append(file)
    return found - {path}


def _named_in(file: Path, folder: Path) -> Iterator[Path]:
    tree = ast.Module([], [])
    with suppress(SyntaxError, ValueError, RecursionError):  # running it will report that
        tree = ast.parse(open_text(file, LIMIT_MB).read())
    for level, name in (found for node in ast.walk(tree) for found in _imported_by(node)):
        place = file.joinpath(*[".."] * level).resolve() if level else folder
        for part in filter(str.isidentifier, name.split(".")):
            place = place / part
            candidates = (place.with_name(f"{part}.py"), place / "__init__.py")
            yield from (x for x in candidates if x.is_file() and _is_users(x, folder))


def _imported_by(node: ast.AST) -> Iterator[tuple[int, str]]:
    """Each dotted name, and how many dots stand before it."""
    match node:
        case ast.Import(names):
            yield from ((0, alias.name) for alias in names)
        case ast.ImportFrom(module, names, level):
            yield from ((level, f"{module or ''}.{alias.name}") for alias in names)
        case ast.Call(function, [ast.Constant(str(name)), *_]):
            if ast.unparse(function).endswith(("import_module", "__import__")):
                yield 0, name


def _modules(*places: Path) -> list[tuple[str, Path]]:
    """Those loaded from these files or folders. They are sifted as text, since there are thousands."""
    files = {name: getattr(x, "__dict__", {}).get("__file__") for name, x in list(sys.modules.items())}
    starts = tuple(map(str, places))
    return [(name, Path(x)) for name, x in files.items() if isinstance(x, str) and x.startswith(starts)]


def _loaded(folder: Path) -> set[Path]:
    return {file for _, file in _modules(folder) if _is_users(file, folder)}


def _is_users(file: Path, folder: Path) -> bool:
    if not file.is_relative_to(folder) or file.is_relative_to(Path(__file__).parents[1]):
        return False
    python = Path(sys.base_prefix)
    in_python = file.is_relative_to(python) and not folder.is_relative_to(python)
    return not in_python and not any(map(NOT_THEIRS.fullmatch, file.relative_to(folder).parent.parts))


def _hashes(files: set[Path], folder: Path) -> dict[str, str]:
    return {file.relative_to(folder).as_posix(): sha256(file) for file in sorted(files) if file.is_file()}
