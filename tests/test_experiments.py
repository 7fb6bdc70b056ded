"""The records, the presets and the manual agree, and the experiments resume."""

import json
from dataclasses import replace

import pytest

from benchmarks.pages import DOCS
from experiments import plan, selection
from experiments.figures import save_figures
from experiments.records import FOLDER, digest
from experiments.scores import run_cells, score_records, scores_of
from experiments.search import Search, run_search, searches, trial_records
from experiments.tables import TABLES, Results
from topo_sheaf.training import Config, train


@pytest.fixture(scope="module")
def results():
    return Results(FOLDER)


def test_the_presets_are_the_best_trials_on_record():
    assert selection.presets_text(FOLDER) == selection.FILE.read_text("utf-8")


def test_every_search_is_on_record_and_saw_no_final_seed(results):
    done = trial_records(FOLDER).done()
    assert [s for s in searches() if (s.dataset, s.name, s.trials - 1) not in done] == []
    settings = trial_records(FOLDER).read().settings.dropna()
    tried = {json.loads(each).get("seed", 0) for each in settings} | {
        s.start.seed for s in searches()
    }
    assert tried.isdisjoint(seed for cell in results.cells.values() for seed in cell.seeds)


def test_every_cell_has_scores_for_its_present_settings(results):
    for key, cell in results.cells.items():
        assert len(results.rows[key]) >= cell.splits * len(cell.seeds), key


@pytest.mark.parametrize("name", TABLES)
def test_the_manual_shows_the_scores_on_record(results, name):
    block = f"<!-- results: {name} -->\n{TABLES[name](results)}\n<!-- end -->"
    assert block in (DOCS / "results.md").read_text("utf-8")


def test_a_cell_says_how_few_splits_it_has(tmp_path):
    (best, control, *_), records = plan.cells("texas"), score_records(tmp_path)
    for cell, split, seed, test in [
        *((best, 0, 1, 80), (best, 0, 2, 84), (best, 1, 1, 90), (control, 1, 1, 91)),
        (control, 0, 0, 99),  # The searches' seed never counts.
    ]:
        name = digest(replace(cell.config, seed=seed))
        records.add({"dataset": "texas", "digest": name, "split": split, "test": test, "energy": 1})
    results = Results(tmp_path)
    assert results.score("texas", "best").split() == ["86.0", "±", "4.0", "(2", "splits)"]
    assert results.gain("texas", "best", "best identity") == "−1.0 (1 split)"
    assert results.score("texas", "gcn") == results.gain("texas", "best", "gcn") == "not run"


def test_the_plots_are_those_that_the_manual_shows(results, tmp_path):
    save_figures(results, tmp_path)
    shown = sorted(path.name for path in DOCS.glob("images/results-*"))
    assert sorted(path.name for path in tmp_path.iterdir()) == shown != []


def test_scores_are_the_commands_and_only_missing_ones_are_trained(tmp_path, capsys):
    cell, records = plan.Cell("karate", "x", Config(epochs=3), (1,), 1), score_records(tmp_path)
    run_cells([cell], tmp_path)
    run_cells([cell._replace(splits=2), cell._replace(name="the same", splits=2)], tmp_path)
    assert capsys.readouterr().err.count("1/1 karate") == 2
    report = train("karate", cell.config, seed=1, splits=2)
    scores = scores_of(cell, records.read())
    assert list(scores.test) == [round(split.test, 2) for split in report.splits]
    assert scores.energy.between(1e-3, 2).all()
    assert scores_of(cell._replace(config=Config(epochs=4)), records.read()).empty
    records.forget(["karate"])
    assert not records.done()


def test_a_search_is_recorded_once(tmp_path, capsys):
    search = Search("karate", "rate", 2, 1, Config(epochs=2), {"lr": [0.0123]})
    run_search(search, tmp_path)
    run_search(search, tmp_path)
    assert list(trial_records(tmp_path).read().settings) == ["{}", '{"lr": 0.012}']
    assert capsys.readouterr().err.count("trial") == 2


def test_repeats_unseat_a_lucky_trial(tmp_path, monkeypatch):
    monkeypatch.setattr(selection, "FINALISTS", {"best": 2})
    records = trial_records(tmp_path)
    for number, (lr, val) in enumerate([(0.0, 100), (0.05, 99), (0.04, 98)]):
        settings = json.dumps({"lr": lr, "epochs": 12, "splits": 2})
        row = {"dataset": "karate", "search": "pilot", "trial": number, "outcome": "complete"}
        records.add(row | {"val": val, "settings": settings})
    for _ in range(2):
        selection.repeat_finalists("karate", tmp_path)
    ranked = selection.candidates(tmp_path)["karate"]
    assert [(each.config.lr, each.models) for each in ranked] == [(0.05, 6), (0.0, 6), (0.04, 2)]
