"""Tests as instructors write them, which must not notice that the answer is in another process."""

import pytest

from parl_lite.course.assignment import Assignment
from parl_lite.course.assignment import Test as Cell
from parl_lite.course.supervisor import Limits, Supervisor, sandbox

pytestmark = pytest.mark.slow

SETUP = """
import collections, dataclasses, datetime, fractions, random
import numpy as np, pandas as pd, torch
@dataclasses.dataclass
class Stage:
    main: int
    subs: list
"""
ANSWERS = """
LIMIT = 3
def same(x): return x
def grow(items): items.append(1)
def pair(): return collections.namedtuple("Pair", "first second")(1, 2)
def zero(table): table["a"] = 0
def sample(rng): return rng.random() if hasattr(rng, "random") else torch.rand(1, generator=rng).item()
def count(n): yield from range(n)
def apply(f, x): return f(x)
def refuse(x): raise KeyError(x)
def draw(): return random.random(), np.random.rand(), torch.rand(1).item()
def square(x): return (x * x).sum()
def greet(): print("hello")
def adder(n): return lambda x: x + n
def network(): return torch.nn.Linear(2, 1)
def step(model, optimiser):
    model(torch.ones(2)).sum().backward()
    optimiser.step()
class Total:
    def __init__(self, n): self.n = n
    def add(self, x): self.n += x
    def __add__(self, other): return Total(self.n + other.n)
    def __eq__(self, other): return self.n == other.n
    def __len__(self): return self.n
"""
TESTS = {
    "a constant": "assert LIMIT == 3",
    "plain values": """
for x in [None, True, 2**70, -0.5, 1j, "é", b"\\0", (1, [2]), {1: {2}}, range(3), fractions.Fraction(1, 3),
          collections.Counter("aab"), datetime.date(2027, 1, 2), np.float32(2), Stage(1, [2])]:
    assert same([x])[0] == x and type(apply(lambda _: x, 0)) is type(x)
""",
    "arrays": "assert apply(np.transpose, np.eye(2, 3, dtype='i2')).dtype == 'i2'",
    "tables": """
t = pd.DataFrame({'a': [1, 2], 'b': ['x', None]}, [5, 6])
assert apply(pd.DataFrame.copy, t).equals(t)
""",
    "a series": """
s = pd.Series([1, None], ['a', 'b'], 'Int64', 'n')
assert apply(pd.Series.copy, s).equals(s) and apply(pd.Series.copy, s).name == 'n'
""",
    "a named tuple": "assert pair().second == 2 and pair() == (1, 2)",
    "a changed table": "t = pd.DataFrame({'a': [1]}); zero(t); assert t.a.tolist() == [0]",
    "a changed random generator": """
for rng in random.Random(1), np.random.default_rng(1), torch.Generator():
    assert sample(rng) != sample(rng)
""",
    "a changed argument": "s = Stage(1, []); grow(s.subs); assert s == Stage(1, [1])",
    "a generator": "assert list(count(3)) == [0, 1, 2]",
    "a function of the test's": "seen = []; apply(seen.append, 4); assert seen == [4]",
    "a closure": "assert adder(2)(3) == 5 and adder.__name__ == 'adder'",
    "an exception": "try: refuse(1)\nexcept KeyError: pass\nelse: assert False",
    "seeds": """
def drawn():
    random.seed(1), np.random.seed(1), torch.manual_seed(1)
    return draw()
assert drawn() == drawn() != draw()
""",
    "gradients": """
x = torch.tensor([1., 2.], requires_grad=True)
square(3 * x).backward()
assert x.grad.tolist() == [18, 36]
""",
    "printing": """
import contextlib, io
with contextlib.redirect_stdout(io.StringIO()) as out: greet()
assert out.getvalue() == "hello\\n"
""",
    "a class": """
t = Total(1); t.add(2)
assert (t.n, len(t)) == (3, 3) and t + t == Total(6) and isinstance(t, Total)
""",
    "a network": "n = network(); assert isinstance(n, torch.nn.Module) and len(n(torch.ones(2))) == 1",
    "training": """
m = torch.nn.Linear(2, 1); before = m.bias.item()
step(m, torch.optim.SGD(m.parameters(), 0.5))
assert abs(m.bias.item() - before + 0.5) < 1e-6
""",
}


def assignment(tests, answers, setup=""):
    cells = [Cell(id=name, code=code, points=1, slow=False) for name, code in tests.items()]
    return Assignment(name="x", edition="", givens=[setup], answers=answers, tests=cells, written={})


@pytest.fixture(scope="module")
def supervisor(tmp_path_factory):
    with Supervisor(Limits(300), tmp_path_factory.mktemp("scratch"), sandbox()) as one:
        yield one


@pytest.fixture(scope="module")
def runs(supervisor):
    names = [
        "LIMIT",
        "Total",
        *(x[4:].partition("(")[0] for x in ANSWERS.splitlines() if x.startswith("def ")),
    ]
    ours, cells = assignment(TESTS, names, SETUP), {"cell 1": ANSWERS}
    used = supervisor.run(ours, cells, None).used
    return supervisor.run(ours, cells, None, trusted=True), supervisor.run(ours, cells, used)


@pytest.mark.parametrize("name", TESTS)
def test_it_passes_apart_as_it_does_in_one_process(runs, name):
    together, apart = (ran.outcomes[name] for ran in runs)
    assert apart == together and together[0].passed


def test_numpy_is_seeded_where_nothing_has_used_its_generator_yet(tmp_path):
    test = "np.random.seed(1); first = draw(); np.random.seed(1); assert draw() == first"
    ours = assignment({"t": test}, ["draw"], "import numpy as np")
    with Supervisor(Limits(300), tmp_path, sandbox()) as fresh:
        assert fresh.run(ours, {"cell 1": "def draw(): return np.random.rand()"}, {}).outcomes["t"][0].passed


def test_an_object_that_agrees_with_everything_passes_no_plain_assert(supervisor):
    tests = {
        "equal": "assert f() == 3",
        "reflected": "assert 3 == f()",
        "close": "assert abs(f() - 3) < 1e-6",
        "within": "assert 3 in f()",
        "attribute": "assert f().startswith('3')",
        "itself": "assert f == 'default'",
    }
    agrees = """
class Yes:
    __eq__ = __lt__ = __contains__ = startswith = lambda self, other: True
    __call__ = __sub__ = __abs__ = lambda self, *_: self
f = Yes()
"""
    ours = assignment(tests, ["f"])
    allowed = supervisor.run(ours, {"cell 1": "def f(): return 3"}, None).used
    for trusted in (True, False):
        ran = supervisor.run(ours, {"cell 1": agrees}, allowed, trusted)
        assert [x[0].passed for x in ran.outcomes.values()] == [trusted] * len(tests)


def test_an_answer_cannot_reach_the_tests_through_what_they_pass(supervisor):
    climbs = """
def f(function):
    link = object.__getattribute__(function, "_link")
    for name in ("__globals__", "__code__", "__closure__"):
        try: return link.ask("getattr", function, name)
        except AttributeError: pass
    return "refused"
"""
    ran = supervisor.run(assignment({"t": "assert f(lambda: 1) == 'refused'"}, ["f"]), {"cell 1": climbs}, {})
    assert ran.outcomes["t"][0].passed


def test_an_assignment_that_needs_one_process_is_refused_by_the_name_of_its_test(course):
    path = course.source / "two-sums.py"
    path.write_text(
        path.read_text().replace("### END HIDDEN TESTS", "assert doubled.__code__.co_argcount == 1")
    )
    refusal = course.grade(course.hand_in({"a/x.ipynb": course.notebook()}), code=2).stderr
    assert "passes scaled_hidden only if they share a process" in refusal and "__code__" in refusal
