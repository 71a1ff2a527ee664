# Only a receipt is declared, since Snakemake deletes outputs. `run` ends in the hash of the recipe and the seed, so
# other settings are another job. For a finished run the job does nothing.
rule train:
    input:
        data=study.data,
        pretrained=study.fetch,
    output:
        study.trained,
    log:
        study.log("train/{run}"),
    threads: study.threads
    priority: study.longest_first
    resources:
        **study.resources(costs.training, gpu=True, warning=True),
    params:
        job=study.command,
    conda:
        ENVIRONMENT
    shell:
        "{params.job} --log {log:q} train {wildcards.run} {output:q} --threads {threads}"


# A pretrained model is a run of no epochs. Its weights are downloaded here, since nodes often have no internet.
rule fetch:
    output:
        touch(study.fetched),
    log:
        study.log("fetch/{run}"),
    localrule: True
    resources:
        **LIGHT,
    params:
        job=study.command,
    conda:
        ENVIRONMENT
    shell:
        "{params.job} --log {log:q} fetch {wildcards.run}"


# A link, for your own rules to ask for.
rule weights:
    input:
        study.linked_run,
    output:
        study.path("weights/{dataset}/{model}/seed{seed}.safetensors"),
    log:
        study.log("weights/{dataset}/{model}/seed{seed}"),
    localrule: True
    resources:
        **LIGHT,
    params:
        job=study.command,
        weights=study.stored_weights,
    conda:
        ENVIRONMENT
    shell:
        "{params.job} --log {log:q} link {params.weights:q} {output:q}"


rule train_all:
    input:
        study.all_runs,
