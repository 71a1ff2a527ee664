rule download:
    output:
        plan.archive("{dataset}"),
    log:
        plan.folder / "logs/download-{dataset}.log",
    localrule: True  # compute nodes often have no internet
    params:
        job=wiring.command,
    conda:
        ENVIRONMENT
    shell:
        "{params.job} --log {log:q} download {wildcards.dataset}"


# Only a receipt is declared: Snakemake deletes outputs, and packing ImageNet takes hours.
rule pack:
    input:
        wiring.pack_inputs,
    output:
        study.data_dir / "{dataset}-{key}.receipt.json",
    log:
        plan.folder / "logs/pack-{dataset}-{key}.log",
    threads: study.threads
    resources:
        **wiring.resources.pack(),
    params:
        job=wiring.command,
    conda:
        ENVIRONMENT
    shell:
        "{params.job} --log {log:q} pack {wildcards.dataset} --threads {threads}"
