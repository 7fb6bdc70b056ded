"""The ``topo-sheaf`` command. Torch is imported only once a command runs."""

import errno
import inspect
import os
import sys
from collections.abc import Callable, Sequence

import tyro

from topo_sheaf.cli.embed import embed
from topo_sheaf.cli.export import export
from topo_sheaf.cli.flags import show_model_help, with_settings
from topo_sheaf.cli.predict import predict
from topo_sheaf.cli.train import train
from topo_sheaf.cli.tune import tune

COMMANDS: dict[str, Callable[..., None]] = {
    "train": train,
    "predict": predict,
    "embed": embed,
    "tune": tune,
    "export": export,
}

# Bad input, a missing file or package, a diverging run, and lack of memory (RuntimeError in torch).
USER_ERRORS = (ValueError, OSError, ImportError, FloatingPointError, MemoryError, RuntimeError)


def main(args: Sequence[str] | None = None) -> int:
    """Run the command in `args`, by default the process's own, and return the exit status."""
    try:
        try:
            _run(sys.argv[1:] if args is None else args)
        finally:
            sys.stdout.flush()
    except BrokenPipeError:  # The reader has had enough, as `head` does.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes at exit.
        return 141
    except USER_ERRORS as error:
        print(f"topo-sheaf: {_message(error)}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("topo-sheaf: interrupted", file=sys.stderr)
        return 130
    return 0


def _run(args: Sequence[str]) -> None:
    commands = dict(COMMANDS)
    for name, command in COMMANDS.items():
        if "settings" in inspect.signature(command).parameters:
            own = args if [name] == [*args[:1]] else []
            show_model_help(own)
            commands[name] = with_settings(command, own)
    tyro.extras.subcommand_cli_from_dict(
        commands,
        prog="topo-sheaf",
        description="Sheaf neural networks on graphs and simplicial complexes.",
        args=args,
        config=(tyro.conf.DisallowNone, tyro.conf.OmitArgPrefixes),
    )


def _message(error: Exception) -> str:
    """Put the errors of the system and of torch's allocator into plain words."""
    if isinstance(error, OSError) and error.strerror:
        remedy = " Free some space, or write elsewhere." if error.errno == errno.ENOSPC else ""
        return f"{f'{error.filename}: ' if error.filename else ''}{error.strerror}.{remedy}"
    if "can't allocate memory" in str(error) or (isinstance(error, MemoryError) and not str(error)):
        return "Out of memory. Use a smaller model, --jobs 1, --chunk-size or --batch-size."
    return str(error) or type(error).__name__
