rule table:
    input:
        unpack(lambda wildcards: wiring.product_inputs("tables", wildcards)),
    output:
        multiext(f"{plan.folder}/tables/{{target}}", csv=".csv", md=".md", tex=".tex"),
    log:
        plan.folder / "logs/{target}.log",
    localrule: True
    params:
        job=wiring.command,
    conda:
        ENVIRONMENT
    shell:
        "{params.job} --log {log:q} draw {input.stamp:q} {output.csv:q}"


use rule table as figure with:
    input:
        unpack(lambda wildcards: wiring.product_inputs("figures", wildcards)),
    output:
        multiext(f"{plan.folder}/figures/{{target}}", csv=".csv", pdf=".pdf", png=".png"),


use rule table as gather with:
    input:
        unpack(lambda wildcards: wiring.product_inputs("measurements", wildcards)),
    output:
        csv=plan.folder / "measurements/{target}.csv",
