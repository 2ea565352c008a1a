"""Search for the options of `kernelbite forecast` on a table's validation part, and only then score the test part.

    python benchmarks/forecast.py ETTh1.csv [--search wide|small|none] [--seeds 3] [--keep FOLDER]

`wide` is for a GPU, and ends by changing one thing at a time in its best options. `small` fits a CPU, and `none` takes
the defaults. The best options are scored in both forms.
"""

import argparse
import contextlib
import itertools
import sys
import tempfile
from pathlib import Path

from kernelbite.apps.forecast import _scores, output
from kernelbite.apps.forecast._model import Model
from kernelbite.apps.forecast._series import scaled, split
from kernelbite.apps.forecast._state import load_state
from kernelbite.apps.forecast.run import FORMS, _new, _spelled_out, run
from kernelbite.apps.forecast.training import Limits, Listener, train
from kernelbite.apps.tables.series import read_bars
from kernelbite.core.errors import KernelbiteError
from kernelbite.devices.registry import get_device

BRIEF = {"patch": 24, "stride": 24, "heads": 1, "hidden": 32, "batch": 32, "decay": 0.3}
CHANGES = [
    {},
    {"history": 720},
    {"loss": "mse"},
    {"weight_decay": 6},
    {"weight_decay": 0.5},
    {"weighting": "main"},
    {"layers": 0},
    {"width": 32, "hidden": 64},
]
SHAPES = {}, {"patch": 24, "stride": 24}, {"patch": 24, "stride": 12, "width": 32, "hidden": 128, "layers": 2}
RECIPES = {}, {"loss": "mse"}, {"weight_decay": 0.5}, {"dropout": 0.4, "batch": 32, "decay": 0.5}
SEARCHES = {
    "none": [{}],
    "small": [BRIEF | {"history": 504} | change for change in CHANGES],
    "wide": [
        {"history": history} | shape | recipe
        for history, shape, recipe in itertools.product((336, 504, 720), SHAPES, RECIPES)
    ],
}
NUDGES = [
    *({"history": history} for history in (432, 576)),
    *({"dropout": dropout} for dropout in (0.3, 0.55)),
    *({"weight_decay": decay} for decay in (1, 4, 8)),
    *({"rate": rate} for rate in (0.0003, 0.003)),
    *({"spectral_width": width} for width in (4, 32)),
    {"decay": 0.7},
    {"layers": 2},
    {"width": 64, "hidden": 128},
    {"patch": 48, "stride": 24},
    {"patch": 12, "stride": 12},
    {"weighting": "main"},
]
EPOCHS = {"small": (1, 2)}
"""For each candidate, and for the best one. The other searches stop as the command does."""
AUTHORS_BATCH = 256
"""ATFNet's authors score whole batches of this size, and leave out the test windows after the last one."""


def flags(options):
    return " ".join(f"--{name.replace('_', '-')} {value}" for name, value in options.items())


def trained(bars, options, epochs, folder):
    """Its validation MSE, and its checkpoint, which an earlier run may have left. The test part is not scored."""
    options = {"seed": 0, "form": "tuned"} | options
    path = folder / (flags(options).replace("--", "").replace(" ", "-") + ".safetensors")
    state = load_state(path) if path.exists() else _new(bars, _spelled_out(options), None)
    series, settings = scaled(bars, state.scaling), state.settings
    if state.data not in ("", series.digest()):
        raise KernelbiteError(f"{path} was trained on another table")
    state.data, parts = series.digest(), split(len(bars.time), settings.history, settings.horizon)
    train(state, Model(series, settings, get_device()), series, parts, Limits(epochs=epochs), path, Listener())
    error = min(state.validations[:epochs])
    print(f"validation MSE {error:.4f}: {flags(options)} --epochs {epochs}", flush=True)
    return error, path


def show_test(bars, path):
    result = run(bars, path, "predict", {}, None, Limits(), get_device(), Listener())
    for name, errors in result.scores.items():
        columns = ", ".join(f"{column} {scores.mse:.4g}" for column, scores in errors.by_column.items())
        print(f"  {name}: test MSE {errors.overall.mse:.4f}, MAE {errors.overall.mae:.4f}; MSE of {columns}")
    state, starts = result.state, result.split.test
    series, sizes = scaled(bars, state.scaling), (state.settings.history, state.settings.horizon)
    kept = len(starts) // AUTHORS_BATCH * AUTHORS_BATCH
    if 0 < kept < len(starts) and series.present.all():
        layer = Model(series, state.settings, get_device()).forecaster(state.best)
        rest = _scores.score(layer, series, starts[kept:], *sizes).overall.mse * (len(starts) - kept)
        whole = result.scores["atfnet"].overall.mse * len(starts)
        print(f"  atfnet on the first {kept:,} of {len(starts):,} windows: test MSE {(whole - rest) / kept:.4f}")
    print("".join(f"  {line}\n" for line in output.verdicts(result)), end="", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("table", type=Path)
    parser.add_argument("--search", choices=SEARCHES, default="wide")
    parser.add_argument("--seeds", type=int, default=3, help="of the best options, in each form")
    parser.add_argument("--keep", type=Path, help="a folder for the checkpoints, from which a stopped search goes on")
    arguments = parser.parse_args()
    with contextlib.nullcontext(arguments.keep) if arguments.keep else tempfile.TemporaryDirectory() as name:
        bars, folder = read_bars(arguments.table), Path(name)
        folder.mkdir(exist_ok=True)
        first, last = EPOCHS.get(arguments.search, (Limits.epochs, Limits.epochs))
        best = min(SEARCHES[arguments.search], key=lambda each: trained(bars, each, first, folder)[0])
        if arguments.search == "wide":
            nudged = [best | nudge for nudge in [{}, *NUDGES]]
            best = min(nudged, key=lambda each: trained(bars, each, first, folder)[0])
        print(f"\nthe best: {flags(best) or 'the defaults'}")
        for form, seed in itertools.product(FORMS, range(arguments.seeds)):
            show_test(bars, trained(bars, best | {"form": form, "seed": seed}, last, folder)[1])


if __name__ == "__main__":
    try:
        main()
    except KernelbiteError as error:
        print(error, file=sys.stderr)
        sys.exit(error.exit_status)
