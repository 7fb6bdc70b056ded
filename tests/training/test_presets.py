import pytest

from topo_sheaf.data import dataset_names
from topo_sheaf.nn.registry import MODELS
from topo_sheaf.training import build_model, preset, presets
from topo_sheaf.training.config import Config
from topo_sheaf.training.experiment import resolve

NAMED = [
    (dataset, name)
    for dataset, table in presets.tables().items()
    for name in table
    if dataset not in ("defaults", "kinds")
]


@pytest.mark.parametrize(("dataset", "name"), NAMED)
def test_each_preset_builds_and_belongs_to_a_data_set(dataset, name):
    assert dataset in dataset_names()
    assert list(build_model(preset(dataset, name), 3, 2).parameters())


@pytest.mark.parametrize("dataset", sorted({dataset for dataset, _ in NAMED} | {"karate"}))
def test_any_model_maps_or_stalk_can_be_asked_of_any_data_set(dataset):
    for model in MODELS:
        assert list(build_model(preset(dataset, model=model), 3, 2).parameters())
    for maps in ("orthogonal", "diagonal", "general", "identity"):
        layer = build_model(preset(dataset, model="nsd", maps=maps, stalk_dim=7), 3, 2).layers[0]
        assert (layer.map_type.maps, layer.stalk_dim) == (maps, 7)


def test_settings_reach_the_layers():
    config = preset("karate", maps="orthogonal", orthogonal="cayley", gate=False, n_layers=3)
    layers = build_model(config, 3, 2).layers
    assert [(layer.map_type.orthogonal, layer.gate) for layer in layers] == [("cayley", None)] * 3


def test_a_new_stalk_keeps_the_channels_of_each_dimension_unless_the_width_is_given():
    assert preset("wisconsin", "paper").hidden_channels == 5 * 32
    assert preset("wisconsin", "paper", fixed=()).hidden_channels == 3 * 32
    assert preset("wisconsin", "paper", fixed=(), hidden_channels=9).hidden_channels == 9


@pytest.mark.parametrize("norm", ["none", "l1", "l2"])
def test_a_norm_means_the_same_over_any_preset(norm):
    assert (
        resolve("karate", Config(feature_norm="l2"), {"feature_norm": norm})[1].feature_norm == norm
    )
    assert preset("texas", feature_norm=norm).feature_norm == norm


def test_the_first_preset_that_suits_is_laid_over_the_models_defaults(monkeypatch):
    table = {
        "a": {"model": "nsd", "maps": "diagonal", "lr": 1.0},
        "b": {"model": "nsd", "maps": "general", "lr": 2.0},
        "c": {"model": "hsn", "lr": 3.0},
        "d": {"model": "simplicial", "maps": "orthogonal", "lr": 6.0},
    }
    defaults = {"hsn": {"lr": 4.0, "epochs": 9}}
    monkeypatch.setattr(presets, "tables", lambda: {"defaults": defaults, "mine": table})
    assert preset("mine").lr == preset("mine", maps="identity").lr == 1
    assert preset("mine", maps="orthogonal").lr == 1  # Other maps never change the model.
    assert preset("mine", maps="general").lr == preset("mine", "b").lr == 2
    assert (preset("mine", model="hsn").lr, preset("mine", "c").epochs) == (3, 9)
    assert preset("other", model="hsn").lr == 4
    assert preset("mine", "c", lr=5.0).lr == 5


@pytest.mark.parametrize(
    ("args", "overrides", "message"),
    [
        (["texas"], {"model": "hsn", "maps": "general"}, "'hsn' does not take maps"),
        (["squirrel"], {"fixed": ["low_pass"]}, "'bundle' of squirrel's preset.*--model nsd"),
        (["texas"], {"model": "nds"}, "Unknown model 'nds'"),
        (["texas"], {"layer": 3}, "Unknown setting 'layer'"),
        (["texas"], {"stalk_dim": 0}, "stalk_dim must be"),
        (["texas", "nonesuch"], {}, "Unknown texas preset.*'paper'"),
        (["mine", "paper"], {}, "no presets"),
    ],
)
def test_bad_settings_are_named(args, overrides, message):
    with pytest.raises(ValueError, match=message):
        preset(*args, **overrides)
