import pytest
from project import Project


@pytest.mark.slurm
def test_the_doctor_finds_a_job_that_would_never_start_and_then_examines_a_node(start_cluster, tmp_path):
    cluster = start_cluster()
    project = Project.fresh(tmp_path)
    project.prefix = cluster.within(project.folder)
    project.write("tiny.yaml", extends="demo", only_models=["Batch"], sweep={"models": []})
    site = {"gpu_partition": "gpus", "gpu_type": "toy-80gb", "max_memory_gb": 32}
    project.write("config/local.yaml", slurm=site | {"cpu_partition": "short"})
    text = project.divnorm("doctor", "tiny.yaml", "--slurm", fails=True).text
    assert "ok      largest GPU job" in text and "FAILED  largest CPU job: short allows 6 minutes" in text
    project.write("config/local.yaml", slurm=site | {"cpu_partition": "cpus", "gpu_type": "absent"})
    assert "FAILED  largest GPU job" in project.divnorm("doctor", "tiny.yaml", "--slurm", fails=True).text
    assert cluster.jobs() == []

    project.write("config/local.yaml", slurm=site | {"cpu_partition": "cpus"}, node_dir="$SLURM_TMPDIR")
    text = project.divnorm("doctor", "tiny.yaml", "--slurm").text
    assert f"ok      node_dir: {cluster.state}/n1/disk" in text and "ok      time for shapes224" in text
    assert [(job["Partition"], job["JobState"]) for job in cluster.jobs()] == [("gpus", "COMPLETED")]
