localrules:
    table,
    figure,
    gather,


rule table:
    input:
        unpack(lambda wildcards: wiring.product_inputs("tables", wildcards)),
    output:
        multiext(f"{plan.outputs}/tables/{{target}}", csv=".csv", md=".md", tex=".tex"),
    log:
        plan.outputs / "logs/{target}.log",
    params:
        job=wiring.command,
        folder="tables",
    conda:
        ENVIRONMENT
    shell:
        "{params.job} --log {log:q} draw {params.folder}/{wildcards.target}"


use rule table as figure with:
    input:
        unpack(lambda wildcards: wiring.product_inputs("figures", wildcards)),
    output:
        multiext(f"{plan.outputs}/figures/{{target}}", csv=".csv", pdf=".pdf", png=".png"),
    params:
        job=wiring.command,
        folder="figures",


use rule table as gather with:
    input:
        unpack(lambda wildcards: wiring.product_inputs("measurements", wildcards)),
    output:
        csv=plan.outputs / "measurements/{target}.csv",
    params:
        job=wiring.command,
        folder="measurements",
