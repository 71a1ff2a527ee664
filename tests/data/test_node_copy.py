import fcntl
import os

import pytest
from layouts import LAYOUTS, SPEC, laid_out

from divnorm.data.node_copy import on_node
from divnorm.data.pack import pack
from divnorm.errors import UserError

OWN = f"divnorm-{os.getuid()}"


@pytest.fixture(scope="module")
def packed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shared")
    pack(SPEC, laid_out(folder / "source", LAYOUTS["class folders"]), folder / "packed")
    return folder / "packed"


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_a_copy_is_made_once_and_is_optional(packed, tmp_path, monkeypatch):
    monkeypatch.setenv("NODE", str(tmp_path / "node"))
    copy = on_node(packed, "$NODE")
    made = (copy / "manifest.json").stat().st_mtime_ns
    assert copy.is_relative_to(tmp_path / "node") and contents(copy) == contents(packed)
    assert (on_node(packed, "$NODE") / "manifest.json").stat().st_mtime_ns == made
    assert on_node(packed, str(copy / "manifest.json")) == packed
    with pytest.raises(UserError, match="not set"):
        on_node(packed, "$NO_SUCH_VARIABLE")


def test_a_job_says_once_that_it_waits_for_the_copy_and_does_not_give_up(packed, tmp_path, monkeypatch, caplog):
    copy = on_node(packed, str(tmp_path))
    monkeypatch.setenv("SLURM_JOB_ID", "1")
    monkeypatch.setattr("divnorm.locks.PATIENCE_SECONDS", 0)
    with copy.with_suffix(".lock").open("w") as other:
        fcntl.flock(other, fcntl.LOCK_EX)
        monkeypatch.setattr("time.sleep", lambda _: other.close())
        assert on_node(packed, str(tmp_path)) == copy
    assert caplog.messages == ["Waiting for another process, which is copying the images to this node."]


@pytest.mark.parametrize("was_open", [False, True])
def test_the_copy_is_private(was_open, packed, tmp_path):
    tmp_path.chmod(0o1777)
    if was_open:
        (tmp_path / OWN).mkdir(mode=0o755)
    assert on_node(packed, str(tmp_path)).parent == tmp_path / OWN
    assert (tmp_path / OWN).stat().st_mode & 0o777 == 0o700


def as_link(folder):
    folder.symlink_to(folder.rename(folder.with_name("elsewhere")))


def give_away(folder):
    if os.getuid():
        pytest.skip("only root can make a folder for another user")
    os.chown(folder, 4321, 4321)


@pytest.mark.parametrize(
    "spoil",
    [
        as_link,
        give_away,
        lambda own: own.chmod(0o770),
        lambda own: give_away(own.parent),
        lambda own: own.parent.chmod(0o777),
    ],
)
def test_a_folder_that_another_user_controls_is_neither_read_nor_written(spoil, packed, tmp_path, caplog):
    (tmp_path / OWN).mkdir(mode=0o700)
    spoil(tmp_path / OWN)
    assert on_node(packed, str(tmp_path)) == packed
    assert not list((tmp_path / OWN).iterdir()) and "another user" in caplog.text
