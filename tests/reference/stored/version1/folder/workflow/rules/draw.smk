localrules:
    table,
    figure,
    gather,
    judge,
    page,


rule table:
    input:
        unpack(lambda wildcards: wiring.product_inputs(f"tables/{wildcards.target}")),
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
        unpack(lambda wildcards: wiring.product_inputs(f"figures/{wildcards.target}")),
    output:
        multiext(f"{plan.outputs}/figures/{{target}}", csv=".csv", pdf=".pdf", png=".png"),
    params:
        job=wiring.command,
        folder="figures",


use rule table as gather with:
    input:
        unpack(lambda wildcards: wiring.product_inputs(f"measurements/{wildcards.target}")),
    output:
        csv=plan.outputs / "measurements/{target}.csv",
    params:
        job=wiring.command,
        folder="measurements",


rule judge:
    input:
        unpack(lambda _: wiring.product_inputs("claims")),
    output:
        plan.outputs / "claims.csv",
    log:
        plan.outputs / "logs/claims.log",
    params:
        job=wiring.command,
        name="claims",
    conda:
        ENVIRONMENT
    shell:
        "{params.job} --log {log:q} draw {params.name}"


use rule judge as page with:
    input:
        unpack(lambda _: wiring.product_inputs("report")),
    output:
        plan.outputs / "report.html",
    log:
        plan.outputs / "logs/report.log",
    params:
        job=wiring.command,
        name="report",
