# No file of a run is a declared output, since Snakemake deletes those. For a finished run this job has no
# inputs, and only writes the receipt again.
rule train:
    input:
        wiring.train_inputs,
    output:
        study.results_dir / "runs/{run}/receipt.json",
    log:
        plan.training_log("{run}"),
    threads: study.threads
    resources:
        **wiring.resources.train(),
    params:
        job=wiring.command,
    conda:
        ENVIRONMENT
    shell:
        "{params.job} --log {log:q} train {wildcards.run} --threads {threads}"
