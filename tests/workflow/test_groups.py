"""`runs_per_job`, through the real Snakemake."""

import re

from project import TINY


def test_one_job_trains_the_needed_runs_of_a_group_and_each_keeps_its_receipt_and_log(empty):
    models = ["NoNorm", "Batch", "DivisiveBatch", "Broken"]
    settings = {"only_models": models, "models": {"Broken": ["torch.nn:Absent"]}, "runs_per_job": 9}
    empty.write("group.yaml", **TINY | settings | {"compare": [["DivisiveBatch", "Batch"]]})
    outcome = empty.snakemake("comparison", "--cores", "4", study="group.yaml")
    assert outcome.jobs == {"pack": 1, "train": 2, "comparison": 1}
    trained = sorted(path.parts[-3].partition("-")[0] for path in empty.folder.glob("results/runs/*/*/*/run.json"))
    assert trained == ["Batch", "DivisiveBatch"] and "Waiting for another process" not in outcome.text

    logs = [path.read_text() for path in sorted(empty.folder.glob("results/group/logs/train/*/*/seed0.log"))]
    assert [re.findall(r"(\w+) on cifar100", log) for log in logs] == [["Batch"], ["DivisiveBatch"]]
    assert all(re.findall(r"epoch (\d)/3", log) == ["1", "2", "3"] for log in logs)
    (link,) = [path for path in empty.folder.glob("results/group/logs/train-job/*/*/*") if path.is_symlink()]
    assert link.read_text() in logs and not empty.snakemake("comparison", "-n", study="group.yaml").jobs
    began, ended = ([log.splitlines()[line][:19] for log in logs] for line in (0, -1))
    assert max(began) <= min(ended)  # neither waited for the other to end
