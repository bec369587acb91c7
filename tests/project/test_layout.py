import ast
import subprocess
import sys
from importlib.metadata import version

import parl_lite

# A module may import from its own layer and from those above it in this list.
LAYERS = [
    {"checks", "seeding", "startup", "support"},
    {"loss", "metrics", "open_parl", "other_rewards", "rewards", "schedules"},
    {"episodes"},
    {"evaluation", "traces", "trainer"},
    {"llm", "viz", "worlds"},
    {"fast"},
    {"experiments"},
    {"course", "gym"},
    {"book", "cli", "__init__", "__main__"},
]


def imported(node):
    """The package's modules that run-time imports under this node name."""
    if isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING":
        return
    if isinstance(node, ast.ImportFrom) and node.module.startswith("parl_lite"):
        yield from node.module.split(".")[1:2] or [a.name for a in node.names if a.name != "__version__"]
    for child in ast.iter_child_nodes(node):
        yield from imported(child)


def test_imports_point_one_way(root):
    layer = {name: depth for depth, names in enumerate(LAYERS) for name in names}
    for path in (root / "parl_lite").rglob("*.py"):
        own = path.relative_to(root / "parl_lite").parts[0].removesuffix(".py")
        for other in imported(ast.parse(path.read_text(encoding="utf-8"))):
            assert layer[other] <= layer[own], f"{path.name} imports {other}"


def test_the_equations_load_nothing_optional():
    script = "import sys; from parl_lite import PARLReward, StagedReward, Episodes; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"pandas", "matplotlib", "pydantic", "parl_lite.worlds", "parl_lite.experiments"} & set(loaded)


def test_every_public_name_exists_and_is_documented():
    assert all(getattr(parl_lite, name).__doc__ for name in parl_lite.__all__)
    assert parl_lite.__version__ == version("parl-lite")
