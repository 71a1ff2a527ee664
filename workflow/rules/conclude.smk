rule claims:
    input:
        **study.targets.evidence(),
        check=study.check(),
    output:
        report(study.path("claims.csv"), category="Claims"),
        report(study.path("answer.csv"), category="Claims"),
        study.path(".claims-remarks.json"),
    log:
        study.log("claims"),
    params:
        code=code_of("divnorm.claims.judge:write", "divnorm.spec.recipe", "divnorm.spec.datasets"),
        evidence=study.evidence_labels,
    localrule: True
    resources:
        **LIGHT,
    conda:
        ENVIRONMENT
    script:
        "../scripts/draw.py"


rule report:
    input:
        claims=study.path("claims.csv"),
        answer=study.path("answer.csv"),
        remarks=study.path(".claims-remarks.json"),
        shown=study.targets.report_inputs,
        check=study.check(),
    output:
        study.path("report.html"),
        study.path("tables/claims.tex"),
        study.path("tables/deviations.tex"),
    log:
        study.log("report"),
    params:
        code=code_of("divnorm.report.page:write"),
        contents=study.targets.report_contents,
    localrule: True
    resources:
        **LIGHT,
    conda:
        ENVIRONMENT
    script:
        "../scripts/draw.py"
