import shutil
import time
from pathlib import Path

import pytest
from helpers import ROOT, study

from divnorm.errors import UserError
from divnorm.results.plan import Plan
from divnorm.spec.load import load_study
from divnorm.spec.study import Study


@pytest.fixture
def load(tmp_path):
    config = shutil.copytree(ROOT / "config", tmp_path / "config", ignore=shutil.ignore_patterns("local.yaml"))

    def load(text=None, local=None, **overrides):
        if local:
            (config / "local.yaml").write_text(local)
        if text is not None:
            (tmp_path / "mine.yaml").write_bytes(text.encode())
        return load_study(config, [] if text is None else [tmp_path / "mine.yaml"], overrides)

    return load


def test_the_paper_file_and_the_defaults_agree():
    assert study("paper").model_dump() == Study().model_dump()


def test_which_study_is_meant(load):
    assert load().name == "paper"
    assert load(local="study: demo").name == "demo"
    assert load(seeds=2).name == "demo"
    assert load(study="Laptop").name == "laptop"
    assert (load("seeds: 2").name, load("seeds: 2").training.epochs.cifar100) == ("mine", 90)
    assert load("seeds: 2", study="laptop").network.width.cifar100 == 0.25


def test_later_sources_win(load):
    assert load(local="threads: 3").threads.imagenet == 3
    assert load("extends: demo").threads.cifar100 == 3
    assert load("extends: demo\nthreads: 4").threads.cifar100 == 4
    assert load("extends: demo\nthreads: 4", threads=5).threads.cifar100 == 5


def test_a_value_for_one_data_set_leaves_the_other(load):
    assert load("training: {epochs: {cifar100: 3}}").training.epochs.model_dump() == {
        "cifar100": 3,
        "imagenet": 90,
    }
    assert load("extends: laptop\ntraining: {batch_size: 7}").training.batch_size.imagenet == 7
    clipped = load("stabilizer: {clip_norm: 1}", stabilizer={"clip_norm": {"cifar100": "null"}}).stabilizer.clip_norm
    assert (clipped.cifar100, clipped.imagenet) == (None, 1)
    assert load(study="paper", datasets={"imagenet": "null"}).dataset_in("imagenet") is None


def test_a_file_extends_its_neighbour(load, tmp_path):
    (tmp_path / "base.yaml").write_text("extends: laptop\nseeds: 7\nname: base")
    loaded = load("extends: base.yaml")
    assert (loaded.name, loaded.seeds.cifar100, loaded.network.width.cifar100) == ("mine", 7, 0.25)


CLEAN = "extends: laptop\nonly_models: [Batch]\ntraining:\n  weight_decay: 0.0002\n  epochs: 3\n"


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("0.0002", "2e-4"),
        CLEAN.replace("3", "'3'"),
        CLEAN.replace("3", "3.0"),
        CLEAN.replace("[Batch]", "batch"),
        CLEAN + "network:\nseeds:\nmodels:\ndatasets:\nsweep:\nstabilizer:\n  # clip_norm: 2\n",
        CLEAN + "models: {BATCH: [Batch]}\n",
        "training: {epochs: 3, weight_decay: 0.0002}\nonly_models: [Batch]\nextends: laptop",
    ],
)
def test_the_same_file_saved_another_way(load, text):
    assert list(Plan(load(text)).runs) == list(Plan(load(CLEAN)).runs)


def test_a_home_folder_is_expanded(load):
    assert load("sources: {cifar100: ~/cifar}").sources.cifar100 == Path.home() / "cifar"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("training: {epoch: 3}", r"mine.yaml: unknown setting training.epoch. Did you mean 'epochs'\?"),
        ("epochs: 3", "under 'training'"),
        ("seeds: {imagenette: 1}", "Did you mean 'imagenet'"),
        ("training: {epochs: 0}", "mine.yaml: training.epochs: 0 should be greater than or equal to 1"),
        ("training: {epochs: yes}", "training.epochs: 'yes' should be a number"),
        ("training: {epochs: 1:30}", "training.epochs: '1:30' should be a number"),
        ("keep_epochs: yes", "keep_epochs: 'yes' should be a number"),
        ("analyses: {mean_field: {rank: true}}", "rank: True should be a number"),
        ("stabilizer: null", "could mean off.*calibrate: false"),
        ("stabilizer: off", "calibrate: false"),
        ("stabilizer: on", "calibrate: true"),
        ("sweep: none", r"models: \[\]"),
        ("extends: authors-code\nexceptions: {cifar100: {NoNorm: ~}}", "exceptions.cifar100.NoNorm: null could"),
        ("results_dir:", "results_dir has no value"),
        ("results_dir: out/{run}", "results_dir: .* braces"),
        ("training.epochs: 3", "Write `training: {epochs: ...}`"),
        ("seeds:3", "mine.yaml should hold settings as `key: value`"),
        ("threads:\u00a01\nseeds: 3", "mine.yaml, line 2"),
        ("extends: demo\nseeds:3\nthreads: 1", "mine.yaml, line 3: could not find expected ':'"),
        ("", "mine.yaml holds no settings"),
        ("---\n# seeds: 3\n", "mine.yaml holds no settings"),
        ("training: {learning_rate: .nan}", "training.learning_rate: nan should be a finite"),
        ("training: {momentum: }", "training.momentum has no value"),
        ("training: {epochs: }", "training.epochs has no value"),
        ("training: 3", "training should hold"),
        ("seeds: 1000000", "seeds: 1000000 should be less than or equal to 1000"),
        ("models: {Mine: [bach]}", "models.Mine: 'bach' .* Did you mean 'batch'"),
        ("models: {Mine: [batch, batch]}", "twice"),
        ("models: {Mine: }", r"write \[\]"),
        ("models: {'a b; c': []}", "letters, digits"),
        ("name: ../up", "letters, digits"),
        ("name: runs", "taken"),
        ("only_models: [Bach]", "only_models: .* Did you mean 'Batch'"),
        ("divisive: {alone: {lam: 0}}", "divisive.alone.lam: 0 should be greater"),
        ("divisive: {alone: {beta: [1, 2]}}", "at least 5"),
        ("exceptions: {cifar100: {Batch: {width: 2}}}", "unknown setting exceptions.cifar100.Batch.width"),
        ("network: {groups: 5}", "network.groups: 5 should divide"),
        ("network: {second_filter: 4}", "odd"),
        ("keep_epochs: [91]", "past the last epoch"),
        ("datasets: {cifar100: null, imagenet: null}", "both are left out"),
        ("seeds: 1\nseeds: 2", "mine.yaml, line 2: 'seeds' is set twice"),
        ("training:\n\tepochs: 2", "mine.yaml, line 2"),
        ("- seeds", "key: value"),
        ("extends: mine.yaml", "loop"),
        ("extends: lapto", "Did you mean 'laptop'"),
    ],
)
def test_a_bad_setting_is_named(load, text, message):
    with pytest.raises(UserError, match=message):
        load(text)


def test_the_site_file_cannot_change_a_run(load):
    with pytest.raises(UserError, match=r"local\.yaml: training belongs in a study file"):
        load(local="training: {epochs: 1}")


def test_two_studies_at_once_are_refused(load):
    with pytest.raises(UserError, match="both demo and laptop"):
        load("extends: demo", study="laptop")


@pytest.mark.parametrize(("typed", "epochs"), [("020", 20), ("09", 9), ("1e2", 100), ("1_000", 1000), ("0x10", 16)])
def test_a_number_is_read_as_yaml_1_2_does(load, typed, epochs):
    assert load(f"training: {{epochs: {typed}}}").training.epochs.cifar100 == epochs


@pytest.mark.parametrize("typed", ["no", "On", "true", "007", "1.10", "1e3", "2024-01-05", "none"])
def test_a_name_stays_as_it_was_typed(load, typed):
    loaded = load(f"name: {typed}\nmodels: {{{typed}: [batch]}}\nonly_models: [{typed}]\nresults_dir: {typed}")
    assert [loaded.name, *loaded.models_in("cifar100"), str(loaded.results_dir)] == [typed] * 3
    assert study_from_arguments(f"name={typed}").name == typed


def test_switches_nulls_and_anchors_keep_their_meaning(load, tmp_path):
    (tmp_path / "base.yaml").write_text("stabilizer: {calibrate: true, clip_norm: 1}")
    loaded = load(
        "extends: base\n"
        "stabilizer: {calibrate: no, clip_norm: None}\ntraining: {drop_last: On}\ndatasets: {imagenet: ~}\n"
        "slurm: {account: 0123}\nstyle: null\ndivisive: {alone: &shared {lam: 3, k: 2}, combined: {<<: *shared, k: 4}}"
    )
    assert (loaded.stabilizer.calibrate.cifar100, loaded.stabilizer.clip_norm.cifar100) == (False, None)
    assert (loaded.training.drop_last, loaded.datasets.imagenet, loaded.slurm.account) == (True, None, "0123")
    assert (loaded.divisive.combined.lam, loaded.divisive.combined.k) == (3, 4)


def test_the_advice_on_turning_an_exception_off_works(load):
    loaded = load("extends: authors-code\nexceptions: {cifar100: {Divisive: {second_filter: null, divisive: null}}}")
    assert loaded.exceptions["cifar100"]["Divisive"].model_dump() == {"second_filter": None, "divisive": None}


def study_from_arguments(*arguments):
    return load_study(ROOT / "config", [], arguments, with_local=False)


def test_a_users_settings_arrive_as_numbers_from_a_file_and_from_the_command_line(load):
    typed = "{rows: {function: 'my:rows', settings: {eps: 1e-3, n: [010], id: '007', a: no, b: 'no', c: none, d: }}}"
    expected = {"eps": 0.001, "n": [10], "id": "007", "a": False, "b": "no", "c": "none", "d": None}
    for loaded in (load(f"measurements: {typed}"), study_from_arguments(f"measurements={typed}")):
        assert repr(loaded.measurements["rows"].settings) == repr(expected)


def test_a_users_settings_are_merged_by_their_exact_names(load, tmp_path):
    (tmp_path / "base.yaml").write_text("measurements: {rows: {function: 'my:rows', settings: {k: 1, more: {a: 2}}}}")
    loaded = load("extends: base\nmeasurements: {rows: {settings: {K: 5, more: null}}}")
    assert loaded.measurements["rows"].settings == {"k": 1, "K": 5, "more": None}


def test_the_command_line_is_read_as_it_was_typed():
    loaded = study_from_arguments(
        "training={epochs: 020}", "study=laptop", "training={momentum: .5}", "results_dir=run #2", "only_models=null"
    )
    assert (loaded.name, loaded.training.epochs.cifar100, loaded.training.momentum) == ("laptop", 20, 0.5)
    assert (loaded.results_dir, loaded.only_models) == (Path("run #2"), None)


def test_variables_in_paths(load, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SCRATCH", "/scratch/me")
    loaded = load("results_dir: $SCRATCH/results\ndata_dir: ${SCRATCH}/data\nnode_dir: $SCRATCH")
    assert [str(loaded.results_dir), str(loaded.data_dir)] == ["/scratch/me/results", "/scratch/me/data"]
    assert loaded.node_dir == "$SCRATCH"  # each node has its own
    monkeypatch.setenv("SCRATCH", "")
    with pytest.raises(UserError, match=r"results_dir: .* the variable SCRATCH, which is not set"):
        load("results_dir: $SCRATCH/results")


@pytest.mark.parametrize(("stem", "name"), [("λ10", "λ10"), ("e\u0301té", "été"), ("my study (2)", "my-study-2")])
def test_a_study_is_named_after_its_file_in_any_alphabet(stem, name, tmp_path):
    (tmp_path / f"{stem}.yaml").write_text("seeds: 1")
    assert load_study(ROOT / "config", [tmp_path / f"{stem}.yaml"], with_local=False).name == name


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["training.epochs=4"], "write training.epochs=4 as 'training={epochs: 4}'"),
        (["study=demo", "fig06"], "Targets go before"),
        (["training={epochs: 4"], "cannot read"),
    ],
)
def test_a_bad_entry_of_the_command_line_is_named(arguments, message):
    with pytest.raises(UserError, match=message):
        study_from_arguments(*arguments)


def own_settings(*lines):
    return "measurements:\n  m:\n    function: my:f\n    settings:\n" + "".join(f"      {line}\n" for line in lines)


def aliases(first, each_next, count):
    """`each_next` has `*` where it uses the one before."""
    return own_settings(
        f"a0: &a0 {first}", *(f"a{i}: &a{i} {each_next.replace('*', f'*a{i - 1}')}" for i in range(1, count))
    )


def varying(*names, values):
    return "vary:\n" + "".join(f"  training.{name}: {list(range(1, values + 1))}\n" for name in names)


ABSURD = {
    "aliases of lists": (aliases("[x]", "[*, *, *, *]", 15), "aliases expand to more than 100,000"),
    "aliases of a long text": (aliases("x" * 9000, "[*, *, *, *]", 3), "aliases expand"),
    "merged aliases": (aliases("{x: 1}", "{<<: [*, *, *, *, *, *, *, *]}", 8), "aliases expand"),
    "a chain of aliases": (aliases("[x]", "[*]", 200), "nested more than 20 deep"),
    "a list in itself": ("keep_epochs: &a [*a]", "line 1: .* an alias is inside itself"),
    "a mapping in itself": ("seeds: 1\nvary: &a {training: *a}", "line 2: .* an alias is inside itself"),
    "a mapping merged into itself": ("training: &a {<<: *a}", "an alias is inside itself"),
    "nested lists": ("keep_epochs: " + "[" * 30 + "]" * 30, "nested more than 20 deep"),
    "lists that are too deep to parse": ("keep_epochs:\n" + "- " * 5000 + "1", "nested more than 20 deep"),
    "a name of many parts": (varying("epochs.cifar100" + ".a" * 400, values=1), "nested more than 20 deep"),
    "a large file": ("seeds: 1\n" + "# comment\n" * 10_000, "more than 100,000 bytes"),
    "10^8 combinations": (varying("epochs", "batch_size", "drop_every", "learning_rate", values=100), "100,000,000"),
    "two million runs": ("seeds: {cifar100: 1000}\n" + varying("epochs", "batch_size", values=16), "2,050,368 runs"),
    "a large sweep": (f"sweep: {{seeds: 100, lam: {[*range(1, 17)]}, k: {[*range(1, 17)]}}}", "102,649 runs"),
}


@pytest.mark.parametrize("kind", ABSURD)
def test_an_absurd_study_is_refused_at_once(load, kind):
    text, message = ABSURD[kind]
    start = time.process_time()
    with pytest.raises(UserError, match=message):
        load(text)
    assert time.process_time() - start < 3


def test_the_command_line_has_the_same_limits():
    with pytest.raises(UserError, match=r"--config: .* an alias is inside itself"):
        study_from_arguments("keep_epochs=[&a [*a]]")


def test_a_large_real_study_is_within_the_limits(load):
    seeds = list(range(10**9, 10**9 + 1000))
    loaded = load(f"seeds: {{cifar100: &seeds {seeds}, imagenet: *seeds}}\n" + varying("epochs", values=5))
    assert loaded.seeds_in("imagenet") == seeds


@pytest.mark.parametrize(
    ("text", "overrides", "trained"),
    [
        ("models: {Squared: [square]}", {}, ["Batch", "Squared"]),
        ("models: {Squared: [square]}\nonly_models: [Group]", {}, ["Group"]),
        ("models: {Squared: [square]}", {"only_models": ["Layer"]}, ["Layer"]),
        ("only_models: [Group, squared]", {"models": {"Squared": ["square"]}}, ["Group", "Squared"]),
        ("models: {A: [square]}", {"models": {"B": ["instance"]}}, ["Batch", "A", "B"]),
        ("models: {group: [square]}", {}, ["Batch"]),  # this replaces a model, and adds none
        ("seeds: 1", {}, ["Batch"]),
    ],
)
def test_an_added_model_is_trained_unless_only_models_is_set_there_or_later(load, tmp_path, text, overrides, trained):
    (tmp_path / "base.yaml").write_text("extends: long\nonly_models: [Batch]")  # long adds a model of its own
    loaded = load(f"extends: base\n{text}", **overrides)
    assert list(dict.fromkeys(run.model for run in Plan(loaded).runs.values())) == trained
    assert Study.model_validate_json(loaded.model_dump_json()).models_in("cifar100") == trained


def test_the_order_of_the_command_line_does_not_decide_what_is_trained():
    entries = ["only_models=[Batch]", "models={Squared: [square]}"]
    assert [study_from_arguments(*each).only_models for each in (entries, entries[::-1])] == [["Batch"]] * 2


def test_an_accent_in_a_name_may_be_saved_either_way(load):
    assert load("name: e\u0301tude").name == load("name: \u00e9tude").name == "\u00e9tude"
