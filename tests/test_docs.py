"""The README and the manual: every code block runs, and the lists in them are complete.

docs/contributing.md says which commands take a shorter form here.
"""

import functools
import os
import re
import runpy
import shlex
import shutil
import sys
import tomllib
from importlib.util import find_spec
from inspect import ismodule
from pathlib import Path
from pkgutil import resolve_name
from typing import get_args

import pytest
import tyro
import yaml

import topo_sheaf as ts
from topo_sheaf.cli import COMMANDS, main
from topo_sheaf.data import catalog

ROOT = Path(__file__).parent.parent
BLOCK = re.compile(r"^ *```(\w*)\n(.*?)^ *```", re.DOTALL | re.MULTILINE)
PAGES = {
    page.name: page.read_text("utf-8") for page in (ROOT / "README.md", *ROOT.glob("docs/*.md"))
}
SHORT = {
    "train": ["--splits", "1", "--epochs", "2", "--jobs", "1"],
    "tune": ["--splits", "1", "--epochs", "2", "--trials", "2"],
}


def sections(name):
    return [part.split("\n", 1) for part in PAGES[name].split("\n## ")[1:]]


def topo_sheaf(words, patch):
    for name in set(words) & set(catalog.PUBLISHED):
        patch.setitem(catalog.BUILT_IN, name, catalog.BUILT_IN["karate"])
    try:
        status = main(words + SHORT.get(words[0], []))
    except SystemExit as stop:  # From --help, or from a flag that does not parse.
        status = stop.code
    assert status == 0


def torchrun(words, patch):
    from torch.distributed.run import parse_args

    launch = parse_args(words)
    assert (launch.module, launch.training_script) == (True, "topo_sheaf")
    topo_sheaf(launch.training_script_args, patch)


def python(words, patch):
    """Let a module parse its arguments, for a function that does nothing."""
    option, module, *arguments = words
    assert option == "-m"
    calls = []

    def idle(function):
        return functools.wraps(function)(lambda *args, **kwargs: calls.append(function))

    one, several = tyro.cli, tyro.extras.subcommand_cli_from_dict
    patch.setattr(tyro, "cli", lambda function, **options: one(idle(function), **options))

    def subcommands(functions, **options):
        patch.setattr(tyro, "cli", one)
        several({name: idle(function) for name, function in functions.items()}, **options)

    patch.setattr(tyro.extras, "subcommand_cli_from_dict", subcommands)
    patch.setattr(sys, "argv", [module, *arguments])
    try:
        runpy.run_module(module, run_name="__main__")
    except SystemExit as stop:
        assert not stop.code
    assert calls or "--help" in arguments


def git(words, patch):
    assert words == ["clone", "https://github.com/pyt-team/TopoModelX"]
    installed = Path(find_spec("topomodelx").origin).parent
    shutil.copytree(installed, "TopoModelX/topomodelx")


def pip(words, patch):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    extras = project["optional-dependencies"]
    required = {
        re.match(r"[\w-]+", line)[0] for line in sum(extras.values(), project["dependencies"])
    }
    known = {
        "install": {"-e", "--no-deps", ".", *(f".[{extra}]" for extra in extras), *required},
        "uninstall": {"-y", "pyg-nightly", *required},
    }
    assert set(words[1:]) <= known[words[0]]


PROGRAMS = {
    "topo-sheaf": topo_sheaf,
    "torchrun": torchrun,
    "python": python,
    "git": git,
    "pip": pip,
}


def run_shell(text):
    commands = re.split(r"\n|&&", re.sub(r"\\\n|#.*", "", text))
    for words in filter(None, map(shlex.split, commands)):
        with pytest.MonkeyPatch.context() as patch:
            if words[0] == "PYTHONPATH=.":
                patch.syspath_prepend(Path.cwd())
                del words[0]
            if words[0] in ("pytest", "sphinx-build"):
                assert shlex.join(words) in (ROOT / ".ci/run").read_text("utf-8")
            elif words == [".ci/run"]:
                assert os.access(ROOT / ".ci/run", os.X_OK)
            else:
                PROGRAMS[words[0]](words[1:], patch)


def build(config):
    """Do what Hydra does with a config."""
    if not isinstance(config, dict):
        return config
    values = {key: build(value) for key, value in config.items()}
    return resolve_name(values.pop("_target_"))(**values) if "_target_" in values else values


@pytest.mark.parametrize("name", sorted(name for name in PAGES if BLOCK.search(PAGES[name])))
def test_examples_run(name, tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TOPO_SHEAF_DATA", str(tmp_path))
    namespace = {"__name__": "__main__"}
    for block in BLOCK.finditer(PAGES[name]):
        language, text = block.groups()
        if file := re.match(r"# (\w+\.\w+)\n", text):
            Path(file[1]).write_text(text, "utf-8")
        if language == "python":
            padding = "\n" * PAGES[name].count("\n", 0, block.start(2))
            exec(compile(padding + text, name, "exec"), namespace)
        elif language == "sh":
            run_shell(text)
        elif language == "text":  # What an earlier block has logged.
            assert text.strip() in caplog.messages
        elif language == "yaml":
            build(yaml.safe_load(text))
        elif language == "bash":  # For TopoBench's own environment.
            assert name == "topobench.md"
        else:
            assert file, f"Nothing runs this block: give it a language.\n{text}"


@pytest.mark.parametrize("name", sorted(PAGES))
def test_links_lead_somewhere(name):
    folder = ROOT if name == "README.md" else ROOT / "docs"
    links = re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", BLOCK.sub("", PAGES[name]))
    for path, anchor in links:
        target = folder / (path or name)
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8").lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]


@pytest.mark.parametrize("contents", ["README.md", "index.md"])
def test_every_page_is_in_the_contents(contents):
    listed = set(re.findall(r"([\w-]+\.md)\)", PAGES[contents]))
    assert set(PAGES) - listed <= {"index.md"}


def test_the_api_reference_has_every_public_name():
    modules = [ts, *(item for name in ts.__all__ if ismodule(item := getattr(ts, name)))]
    public = {
        module.__name__: {name for name in module.__all__ if not ismodule(getattr(module, name))}
        for module in modules
    }
    listed = {title: set(re.findall(r"`(\w+)`", text)) for title, text in sections("api.md")}
    assert listed == public


@pytest.mark.parametrize("command", COMMANDS)
def test_the_listed_flags_are_those_of_the_parser(command, capsys):
    with pytest.raises(SystemExit):
        main([command, "--help"])
    entries = re.findall(r"^\W (--\w.*?)(?:  |$)", capsys.readouterr().out, re.MULTILINE)
    parsed = {flag for entry in entries for flag in re.findall(r"(?:^|, )(--[\w-]+)", entry)}
    tables = "".join(text for title, text in sections("cli.md") if f"`{command}`" in title)
    listed = re.findall(r"--\w[\w-]*", " ".join(re.findall(r"^\|(.*?)\|", tables, re.MULTILINE)))
    assert set(listed) == {flag for flag in parsed if not flag.startswith("--no-")}


def test_every_benchmark_has_one_table():
    from benchmarks.__main__ import Suite

    tables = re.findall(r"<!-- benchmark: (\w+) -->\n\|", "".join(PAGES.values()))
    assert sorted(tables) == sorted(get_args(Suite))
