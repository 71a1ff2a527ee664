from divnorm.workflow.start import NODE_CHECKED


# On a cluster, the jobs of a group take turns inside one submission.
resource_scopes:
    training_turns="local",


# Only a receipt is declared, since Snakemake deletes outputs. `run` ends in the hash of the recipe and the seed, so
# other settings are another job. For a finished run the job writes the receipt without starting Python. Of the runs
# that train together, the first job trains all. So a run's log is written by several jobs, and the `log` that Snakemake
# deletes is only a link to it.
# A lesion is a run of no epochs, which waits for its parent.
rule train:
    input:
        data=study.data,
        others=study.training.prerequisites,
    output:
        study.trained,
    log:
        study.log("train-job/{run}"),
    threads: study.training.threads
    group:
        study.training.group
    priority: study.training.priority
    resources:
        **study.resources(study.training.cost, gpu=True, warning=True),
        training_turns=1,
    params:
        job=study.command,
        log=study.training.log,
        folder=study.training.folder,
    conda:
        ENVIRONMENT
    shell:
        "test -e {params.folder:q}/run.json ||"
        " {params.job} --log {params.log:q} train {wildcards.run} {output:q} {log:q} --threads {threads};"
        " printf %s {params.folder:q} > {output:q}"


# On a cluster, one short job goes before all training, and finds what would fail every run.
rule check_node:
    output:
        touch(NODE_CHECKED),
    log:
        study.log("check_node-{dataset}-{site}"),
    threads: study.training.threads
    resources:
        **study.resources(costs.node_check, gpu=True),
    params:
        job=study.command,
    conda:
        ENVIRONMENT
    shell:
        "{params.job} --log {log:q} check-node"


# A pretrained model is a run of no epochs. Its weights are downloaded here, since nodes often have no internet.
rule fetch:
    output:
        touch(study.training.fetched),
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
        study.training.linked_run,
    output:
        study.path("weights/{dataset}/{model}/seed{seed}.safetensors"),
    log:
        study.log("weights/{dataset}/{model}/seed{seed}"),
    localrule: True
    resources:
        **LIGHT,
    params:
        job=study.command,
        weights=study.training.weights,
    conda:
        ENVIRONMENT
    shell:
        "{params.job} --log {log:q} link {params.weights:q} {output:q}"


rule train_all:
    input:
        study.targets.runs,
