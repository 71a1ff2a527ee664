rule table:
    input:
        unpack(wiring.product_inputs),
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
    output:
        multiext(f"{plan.folder}/figures/{{target}}", csv=".csv", pdf=".pdf", png=".png"),
