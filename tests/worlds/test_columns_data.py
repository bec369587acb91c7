"""Reading, fetching and splitting tables."""

import hashlib
import json
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from parl_lite.support.files import sha256
from parl_lite.worlds.columns import ColumnsSettings, tasks
from parl_lite.worlds.columns.tasks import Column, Corpus, pieces
from parl_lite.worlds.columns.world import ColumnsWorld

RELATION = [["City", "Orléans", " ", "Saint  Malo"], ["Founded", 1429, None, 1144], ["Notes", "", "", ""]]
CITY = Column("a b", "City", ("Orléans", "Saint Malo"))


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "tables").mkdir()
    (tmp_path / "tables" / "a b.json").write_text(json.dumps({"relation": RELATION}))
    (tmp_path / "col_cls.csv").write_text('"a b 0","City"\n')
    return tmp_path


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_headers_and_empty_cells_are_dropped_and_missing_columns_counted(folder, encoding):
    (folder / "tables" / "a b.json").write_text(
        json.dumps({"relation": RELATION}, ensure_ascii=False), encoding
    )
    (folder / "col_cls.csv").write_text('"a b 0","City"\n\na b 1,Année\na b 2,Note\ngone 0,City\n', encoding)
    assert tasks.load(folder, "types") == ([CITY, Column("a b", "Année", ("1429", "1144"))], 2)


@pytest.mark.parametrize(
    "text", ["a b 0;City", "a b 0\tCity", "column,class\na b 0,City", '"a b 0", "City",,\n,,\na b 0,City']
)
def test_a_list_may_come_from_a_spreadsheet(folder, text):
    (folder / "col_cls.csv").write_text(text)
    assert tasks.load(folder, "types") == ([CITY], 0)


def test_a_property_is_the_end_of_its_address_and_a_false_one_is_no_label(folder):
    rows = "a b.csv~Col0,http://example.org/schema#label,true\na b.csv~Col1,http://example.org/age,FALSE\n"
    (folder / "gs_property.csv").write_text(rows)
    assert tasks.load(folder, "properties") == ([Column("a b", "label", CITY.cells)], 0)


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("col_cls.csv", "", "must name 1 to 5,000 columns"),
        ("col_cls.csv", "a b 0,City\na b,City", "line 2: expected a row like"),
        ("col_cls.csv", "a b 0,", "line 1: expected a row like"),
        ("col_cls.csv", "a b 0,City\na b 0,Town", "line 2: this column already has another label"),
        ("col_cls.csv", "a b 3,City", "no column 3; columns count from 0"),
        ("col_cls.csv", "gone 0,City", "found none of the tables"),
        ("col_cls.csv", "a b 2,Note", "no cells"),
        ("tables/a b.json", "{", "a b.json is not valid JSON"),
        ("tables/a b.json", '{"relation": ["City"]}', 'needs a "relation"'),
    ],
)
def test_a_faulty_folder_is_named(folder, name, text, cause):
    (folder / name).write_text(text)
    with pytest.raises(ValueError, match=cause):
        tasks.load(folder, "types")


def test_a_download_is_checked_kept_and_continued(folder, tmp_path_factory, monkeypatch):
    cache, table = tmp_path_factory.mktemp("cache"), folder / "tables" / "a b.json"
    (folder / "gs_property.csv").write_text("a b.csv~Col0,label,true\n")
    hashes = {target: sha256(folder / name) for target, name in tasks.LISTS.items()}
    monkeypatch.setattr(
        tasks, "SHA256", hashes | {"tables": hashlib.sha256(sha256(table).encode()).hexdigest()}
    )
    monkeypatch.delenv("PARL_LITE_DATA", raising=False)
    monkeypatch.setenv("PARL_LITE_CACHE", str(cache))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        for name, value in dict(
            GITHUB=f"http://127.0.0.1:{server.server_port}", SEMAIDA="", T2KMATCH=""
        ).items():
            monkeypatch.setattr(tasks, name, value)
        try:
            away = table.rename(folder / "away")
            with pytest.raises(ValueError, match=r"cannot download .*tables/a b\.json.*PARL_LITE_DATA"):
                tasks.t2dv2("types")
            away.rename(table)
            assert tasks.t2dv2("properties") == cache / "t2dv2"
        finally:
            server.shutdown()
    assert tasks.load(tasks.t2dv2("types"), "types") == ([CITY], 0)

    (cache / "t2dv2" / "tables" / table.name).write_text("{}")
    with pytest.raises(ValueError, match="differ from the published ones"):
        tasks.t2dv2("types")


def test_a_cells_pieces_by_hand():
    assert pieces("K2 Mt") == [
        "shape A9 Aa",
        "length 1",
        "word k2",
        "word mt",
        " k2",
        "k2 ",
        "2 m",
        " mt",
        "mt ",
    ]


def test_a_label_that_has_no_domain_joins_the_smallest():
    assert tasks.assign_domains(["Apple", "City", "Country", "Pear", "Saint"], "types") == [1, 0, 0, 3, 2]


def test_copies_of_a_table_are_one_source():
    cells = {"a": "abcdefghij", "copy": "ABCDEFGHI", "half": "abcde"}
    first, copy, half = tasks.sources([Column(name, "x", tuple(text)) for name, text in cells.items()])
    assert first == copy != half


@given(st.lists(st.integers(0, 11)), st.integers(2, 6))
def test_no_source_is_in_two_parts_and_each_is_held_out_once(more, folds):
    source, scored = [*range(12), *more], []
    for fold in range(folds):
        parts = tasks.split_sources(source, ColumnsSettings(folds=folds, fold=fold))
        assert all(parts) and sorted(sum(parts, ())) == list(range(len(source)))
        assert sum(len({source[i] for i in part}) for part in parts) == 12
        scored += parts.held_out
    assert sorted(scored) == list(range(len(source)))


def test_tuning_never_meets_the_held_out_fold():
    parts = tasks.split_sources(range(12), ColumnsSettings(folds=3, fold=0, validation_fold=2))
    assert parts.held_out == (2, 5, 8, 11) and sorted(parts.practice + parts.routing) == [1, 4, 7, 10]


def test_a_table_is_drawn_as_often_as_it_has_columns_and_with_its_own_cells():
    corpus = Corpus(
        (Column("a", "x", ("1",)), Column("a", "y", ("2", "3")), Column("b", "x", ("4",))), "types"
    )
    assert sorted(corpus.draw_tables((0, 1, 2), 6).tolist()) == [[0, 1]] * 4 + [[2, -1]] * 2
    drawn = corpus.sample_cells(torch.tensor(1), 100)
    assert torch.equal(drawn.unique(dim=0), corpus.cells[1:3].unique(dim=0))


@pytest.mark.slow
@pytest.mark.parametrize(("target", "count", "left_out"), [("types", 394, 0), ("properties", 327, 5)])
def test_the_published_tables(target, count, left_out):
    world = ColumnsWorld(target=target)
    assert world.prepare("cpu")["columns_left_out_for_having_no_table_or_no_cells"] == left_out
    columns = world.corpus.columns
    assert len(columns) == count and any("Québec" in column.cells for column in columns)
    assert set(world.corpus.labels) <= set(" ".join(tasks.DOMAINS[target].values()).split())
    assert max(world.corpus.sources) + 1 < len({column.table for column in columns})
