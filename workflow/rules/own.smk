"""What a study file adds: its comparison, and its own measurements, figures and data sets."""


rule comparison:
    input:
        **study.compared(),
        check=study.check(),
    output:
        report([*study.figure("comparison", "."), *multiext(study.path("comparison"), ".md", ".tex")], category="Comparisons"),
    log:
        study.log("comparison"),
    params:
        code=code_of("divnorm.figures.comparison:write"),
        evidence=study.evidence_labels,
        pairs=study.pairs,
        caption="Each model's accuracy after the last epoch, less its baseline's.",
    localrule: True
    resources:
        **LIGHT,
    conda:
        ENVIRONMENT
    script:
        "../scripts/draw.py"


for name, own in study.settings.measurements.items():
    study.free_name(name)

    rule:
        name:
            study.free_name(f"my_{name}")
        input:
            run=study.trained,
            data=study.data,
            check=study.check(),
        output:
            study.measurement(name, value=own.value, by=own.by),
        log:
            study.log("%s-{key}/{run}" % name),
        threads: study.threads
        resources:
            **study.resources(costs.one_pass, gpu=own.gpu),
        params:
            code=code_of(own.function),
            settings=study.analysis(name),
            job=study.command,
        conda:
            ENVIRONMENT
        shell:
            MEASURE


for name, own in study.settings.figures.items():

    rule:
        name:
            study.free_name(name)
        input:
            study.measurements(own.measurements, own.dataset, epochs=own.epochs, lesions=True),
            check=study.check(),
        output:
            report(study.figure(name), category="Your own"),
        log:
            study.log(name),
        params:
            code=code_of("divnorm.figures.own:draw", own.function.partition(":")[0]),
            labels=study.labels,
            function=own.function,
            caption=lambda _wildcards, text=own.caption: text,
        localrule: True
        resources:
            **LIGHT,
        conda:
            ENVIRONMENT
        script:
            "../scripts/draw.py"


for name in study.settings.own_datasets:

    rule:
        name:
            study.free_name(f"table_{name}")
        input:
            runs=study.runs(name),
            check=study.check(),
        output:
            report(study.table(f"table_{name}"), category="Your own"),
        log:
            study.log(f"table_{name}"),
        params:
            code=code_of("divnorm.report.accuracy_table:write"),
            labels=study.labels,
            caption=f"Accuracy on {name}.",
        localrule: True
        resources:
            **LIGHT,
        conda:
            ENVIRONMENT
        script:
            "../scripts/draw.py"
