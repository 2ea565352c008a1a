import json
import os
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

from kernelbite.apps._checkpoints import load_checkpoint, save_checkpoint
from kernelbite.core.errors import InputError

VERSION_1 = Path(__file__).with_name("version-1.safetensors")
ARRAYS = {
    "weight": np.arange(6, dtype=np.float32).reshape(2, 3).T,
    "phase": np.array([1 - 2j, 0.5j]),
    "steps": np.array(7, np.int64),
}
NOTES = {"width": 3, "names": ["a", "b"]}


def test_a_version_1_file_opens():
    arrays, notes = load_checkpoint(VERSION_1, "example")
    assert notes == NOTES
    assert {name: (array.dtype, array.tolist()) for name, array in arrays.items()} == {
        name: (array.dtype, array.tolist()) for name, array in ARRAYS.items()
    }


def test_the_bytes_depend_on_the_content_alone(tmp_path):
    save_checkpoint(tmp_path / "a", "example", dict(reversed(ARRAYS.items())), dict(reversed(NOTES.items())))
    assert (tmp_path / "a").read_bytes() == VERSION_1.read_bytes()


def test_an_interrupted_write_leaves_the_last_checkpoint(tmp_path, monkeypatch):
    def interrupt(descriptor):
        raise KeyboardInterrupt

    save_checkpoint(tmp_path / "a", "example", ARRAYS, NOTES)
    monkeypatch.setattr(os, "fsync", interrupt)
    with pytest.raises(KeyboardInterrupt):
        save_checkpoint(tmp_path / "a", "example", {}, {})
    assert load_checkpoint(tmp_path / "a", "example")[1] == NOTES
    assert [path.name for path in tmp_path.iterdir()] == ["a"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda content: content[:-3], "not a whole safetensors file"),
        (lambda content: b"", "not a whole safetensors file"),
        (lambda content: content[:-1] + b"\x7f", "does not match its checksum"),
        (lambda content: content.replace(b'width\\": 3', b'width\\": 4'), "does not match its checksum"),
        (lambda content: content.replace(b"example", b"another"), "of another, not of example"),
        (lambda content: safetensors.numpy.save({"x": np.ones(1)}), "not a kernelbite checkpoint"),
        (lambda content: safetensors.numpy.save({}, {"kernelbite": json.dumps({"version": 2})}), "has version 2"),
    ],
)
def test_another_file_is_refused_with_the_cause(tmp_path, change, message):
    (tmp_path / "a").write_bytes(change(VERSION_1.read_bytes()))
    with pytest.raises(InputError, match=message):
        load_checkpoint(tmp_path / "a", "example")


def test_a_missing_file_or_folder_is_named(tmp_path):
    with pytest.raises(InputError, match=r"cannot read .*absent: No such file"):
        load_checkpoint(tmp_path / "absent", "example")
    with pytest.raises(InputError, match=r"cannot write .*absent"):
        save_checkpoint(tmp_path / "absent" / "a", "example", ARRAYS, NOTES)
