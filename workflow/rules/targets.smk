"""Targets that follow from the rules above. Those of a data set that the study leaves out do nothing."""

from functools import partial


rule:
    name:
        study.free_name("measure_all")
    input:
        study.all_measurements,


# After this, the rest of a study needs no GPU.
rule:
    name:
        study.free_name("gpu_work")
    input:
        study.gpu_work,


for name in study.measurement_names():

    rule:
        name:
            study.free_name(f"measure_{name}")
        input:
            partial(study.gathered, name),

    rule:
        name:
            study.free_name(f"compare_{name}")
        input:
            partial(study.comparisons, name),

    if study.settings.keep_epochs:

        rule:
            name:
                study.free_name(f"{name}_by_epoch")
            input:
                partial(study.by_epoch, name),


for part in study.settings.parts:
    dataset = study.settings.dataset_in(part)
    # fig06_imagenet and so on: a figure on either data set.
    variants = {
        f"{name}_{part}": (inputs, study.figure(f"{dataset}/{name}"), params)
        for name, inputs, params in study.figures_on(part)
    }
    # measure_gini_cifar100 and so on: one measurement of all runs, in one file.
    for name in study.measurement_names():
        variants[f"measure_{name}_{part}"] = (
            [study.measurements(name, part, lesions=True)],
            study.path(f"measurements/{dataset}/{name}.csv"),
            {"code": code_of("divnorm.report.gather:write"), "labels": study.labels},
        )
        summarising = study.summary_modules(name)
        # gini_by_epoch_cifar100 and so on: its figure over the epochs that were kept.
        if study.settings.keep_epochs:
            files = report(study.figure(f"{dataset}/{name}_by_epoch"), category="During training")
            variants[f"{name}_by_epoch_{part}"] = (
                [study.measurements(name, part, epochs=True)],
                files,
                {"code": code_of("divnorm.figures.by_epoch:draw", *summarising), "labels": study.labels},
            )
        # compare_gini_cifar100 and so on: its differences between the pairs of `compare`.
        if pairs := dataset and study.pairs_on(dataset, name):
            code = code_of("divnorm.figures.comparison:of_measurement", *summarising)
            files = report(study.figure(f"{dataset}/{name}", "comparisons"), category="Comparisons")
            variants[f"compare_{name}_{part}"] = (
                [study.compared(name)[f"on_{dataset}"]],
                files,
                {"code": code, "labels": study.labels, "pairs": lambda _wildcards, pairs=pairs: pairs},
            )

    for name, (inputs, outputs, params) in variants.items():
        if not dataset:

            rule:
                name:
                    study.free_name(name)
                input:
                    [],

        else:

            rule:
                name:
                    study.free_name(name)
                input:
                    *inputs,
                    check=study.check(),
                output:
                    outputs,
                log:
                    study.log(name),
                params:
                    **params,
                localrule: True
                resources:
                    **LIGHT,
                conda:
                    ENVIRONMENT
                script:
                    "../scripts/draw.py"
