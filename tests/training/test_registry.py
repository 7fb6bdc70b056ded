"""A model declares its settings once, and everything else follows."""

import inspect
import json
import pickle
import re
from dataclasses import asdict, fields, replace
from typing import Literal

import pytest
from torch import nn

from topo_sheaf.cli import main
from topo_sheaf.data import Files
from topo_sheaf.nn import registry
from topo_sheaf.nn.registry import MODELS, model_class, setting_help
from topo_sheaf.training import (
    Config,
    build_model,
    load_run,
    preset,
    read_config,
    search_space,
    tune,
)
from topo_sheaf.training.config import settings_of
from topo_sheaf.training.config_files import check_setting


class Gated(nn.Sequential):
    """A model that the package has never heard of.

    Parameters
    ----------
    sharpness : float
        How steep the gate is.
    """

    def __init__(
        self,
        in_channels: int,
        hidden_channels: int,
        out_channels: int,
        n_layers: int = 5,
        maps: Literal["general", "identity"] = "general",
        sharpness: float = 2.5,
        ending: Literal["tanh"] | None = "tanh",
        hook: nn.Module | None = None,
    ):
        gate = nn.Softplus(sharpness)
        super().__init__(
            nn.Linear(in_channels, hidden_channels), gate, nn.Linear(hidden_channels, out_channels)
        )
        self.ending = ending

    def forward(self, x_0, incidence_1, adjacency_0):
        return super().forward(x_0)


@pytest.fixture
def gated(monkeypatch):
    monkeypatch.setattr(registry, "Gated", Gated, raising=False)
    monkeypatch.setitem(MODELS, "gated", "topo_sheaf.nn.registry:Gated")


def model_help(model, capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["train", "--model", model, "--help"])
    return " ".join(re.sub(r"[│|]", "", capsys.readouterr().out).split())


def test_one_line_gives_a_model_flags_help_presets_a_search_and_saved_runs(gated, tmp_path, capsys):
    shown = model_help("gated", capsys)
    assert "--sharpness FLOAT How steep the gate is. (default: 2.5)" in shown
    assert "--hook" not in shown and "--stalk-dim" not in shown
    assert preset("karate", model="gated").n_layers == 5
    assert search_space("gated")["maps"] == ["general"]
    assert tune("karate", model="gated", trials=2, splits=1, epochs=2).counts == {"complete": 2}

    flags = "train --sharpness 7 karate --model=gated --ending none --splits 1 --epochs 1 --json"
    assert main([*flags.split(), "--out", str(tmp_path)]) == 0
    assert json.loads(capsys.readouterr().out)["config"]["sharpness"] == 7
    model = load_run(tmp_path).splits[0].model
    assert (model[1].beta, model.ending) == (7, None)


@pytest.mark.parametrize("model", MODELS)
def test_every_setting_is_explicit_described_and_has_a_default_of_its_type(model, capsys):
    parameters = inspect.signature(model_class(model)).parameters.values()
    assert not [each for each in parameters if each.kind in (each.VAR_KEYWORD, each.VAR_POSITIONAL)]
    settings, shown = preset("karate", model=model).model_settings, model_help(model, capsys)
    assert not settings.keys() & {field.name for field in fields(Files)}
    assert shown.count("(default: ") == len(settings)
    for name, value in settings.items():
        check_setting(name, value, model)
        assert setting_help(model, name), name
        assert f"--{name.replace('_', '-')}" in shown


def test_a_constructor_without_usable_annotations_gets_the_usual_settings(monkeypatch):
    def bare(
        in_channels,
        hidden_channels,
        out_channels,
        dropout=0,
        gate: "Absent" = None,  # noqa: F821
        hops=2,
        width: "int" = 1,
    ):
        return hidden_channels, dropout, gate, hops, width

    monkeypatch.setattr(registry, "bare", bare, raising=False)
    monkeypatch.setitem(MODELS, "bare", "topo_sheaf.nn.registry:bare")
    config = preset("karate", model="bare", gate=True, hops=5, width=3)
    assert build_model(config, 3, 2) == (64, 0.5, True, 5, 3)


@pytest.mark.parametrize("flag", ["--normalize-features", "--no-normalize-features"])
def test_the_merged_flag_names_its_successor(flag, capsys):
    assert main(["train", "karate", flag]) == 1
    assert "--feature-norm l1" in capsys.readouterr().err
    with pytest.raises(ValueError, match="feature_norm='l1'"):
        Config(normalize_features=True)


def test_a_config_is_a_value():
    config = Config(model="polynomial", fixed=["low_pass"], degree=5, dropout=0.5)
    assert config == Config(**config.to_dict()) == pickle.loads(pickle.dumps(config))
    assert {config} == {Config(model="polynomial", degree=5, fixed=("low_pass",))}
    assert replace(config, degree=3, fixed=()) == Config(model="polynomial")
    assert eval(repr(config)) == config
    assert asdict(config) == config.to_dict() and "solver" not in asdict(config)
    assert (config.solver, hasattr(config, "speed")) == ("dopri5", False)
    with pytest.raises(ValueError, match="Unknown setting 'dgree'"):
        replace(config, dgree=2)


def test_another_model_takes_over_the_changed_settings_but_not_the_defaults():
    config = replace(Config(model="polynomial", stalk_dim=4, epsilon=False), model="bundle")
    assert (config.stalk_dim, config.degree, config.update_func) == (4, None, "relu")
    assert "epsilon" not in config.to_dict()


def test_a_setting_has_the_type_that_its_model_gives_it():
    check_setting("degree", None, "bundle")
    with pytest.raises(ValueError, match="degree must be int"):
        check_setting("degree", None, "polynomial")
    assert settings_of("nsd")["learner"].kind == Literal["linear", "mlp", "tied"]
    with pytest.raises(ValueError, match="whole number"):
        build_model(Config(model="polynomial", degree=2.5), 3, 2)


@pytest.mark.parametrize(
    ("stored", "norm"),
    [
        ({"normalize_features": True}, "l1"),
        ({"normalize_features": True, "feature_norm": "l2"}, "l2"),
        ({"normalize_features": False, "feature_norm": "l2"}, "none"),
        ({"feature_norm": "l2"}, "l2"),
    ],
)
def test_a_config_file_with_the_two_old_settings_means_the_same(stored, norm, tmp_path):
    (file := tmp_path / "old.json").write_text(json.dumps({"config": stored}))
    assert read_config(file) == {"feature_norm": norm}


def test_a_misspelt_flag_of_a_model_gets_a_suggestion(capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["train", "karate", "--stalk-dims", "3"])
    assert re.search(r"--stalk-dim\b(?!s)", capsys.readouterr().err)
