# Both declare only a receipt: Snakemake deletes outputs, and packing ImageNet takes hours. `packing` changes when
# a data set has to be packed again.
rule download:
    output:
        touch(study.training.downloaded),
    log:
        study.log("download-{dataset}-{packing}"),
    localrule: True  # compute nodes often have no internet
    resources:
        **LIGHT,
    params:
        job=study.command,
    conda:
        ENVIRONMENT
    shell:
        "{params.job} --log {log:q} download {wildcards.dataset}"


rule pack:
    input:
        study.training.download,
    output:
        touch(study.training.packed),
    log:
        study.log("pack-{dataset}-{packing}"),
    threads: study.threads
    resources:
        **study.resources(costs.packing),
    params:
        job=study.command,
    conda:
        ENVIRONMENT
    shell:
        "{params.job} --log {log:q} pack {wildcards.dataset} --threads {threads}"
