import ast
import subprocess
import sys
from graphlib import TopologicalSorter
from importlib.metadata import version

import pytest

import parl_lite

# A module may import from its own layer and from those above it in this list.
LAYERS = [
    {"checks", "seeding", "support"},
    {"loss", "metrics", "open_parl", "other_rewards", "rewards", "schedules"},
    {"episodes"},
    {"evaluation", "traces", "trainer"},
    {"llm", "viz", "worlds"},
    {"fast"},
    {"experiments"},
    {"course", "gym", "reproductions"},
    {"book", "cli", "__main__"},
]


@pytest.fixture(scope="module")
def imports(root):
    """For each module, those of the package that it names anywhere, even for a type checker alone."""
    paths = {
        ".".join(path.relative_to(root).with_suffix("").parts).removesuffix(".__init__"): path
        for path in (root / "parl_lite").rglob("*.py")
    }
    return {
        module: {
            whole if (whole := f"{node.module}.{name.name}") in paths else node.module
            for node in ast.walk(ast.parse(path.read_text("utf-8")))
            if isinstance(node, ast.ImportFrom) and node.module.startswith("parl_lite")
            for name in node.names
        }
        - {"parl_lite", module}
        for module, path in paths.items()
    }


def test_imports_point_one_way(imports):
    layer = {name: depth for depth, names in enumerate(LAYERS) for name in names}
    for module, others in imports.items():
        for other in others:
            assert layer[other.split(".")[1]] <= layer[module.split(".")[1]], f"{module} imports {other}"


def test_no_imports_go_round_in_a_circle(imports):
    assert len(list(TopologicalSorter(imports).static_order())) == len(imports)


def test_the_equations_load_nothing_optional():
    script = "import sys; from parl_lite import PARLReward, StagedReward, Episodes; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"pandas", "matplotlib", "pydantic", "parl_lite.worlds", "parl_lite.experiments"} & set(loaded)


def test_every_public_name_exists_and_is_documented():
    assert all(getattr(parl_lite, name).__doc__ for name in parl_lite.__all__)
    assert parl_lite.__version__ == version("parl-lite")
