"""Targets that follow from the rules above. Those of a data set that the study leaves out do nothing."""


# measure_all, gpu_work, measure_gini, compare_gini, gini_by_epoch and so on.
for name, inputs in study.targets.gathering():

    rule:
        name:
            study.free_name(name)
        input:
            inputs,


for part in study.settings.parts:
    dataset = study.settings.dataset_in(part)
    # fig06_imagenet and so on: a figure on either data set.
    variants = {
        f"{name}_{part}": (inputs, study.figure(f"{dataset}/{name}"), params)
        for name, inputs, params in study.targets.figures_on(part)
    }
    # measure_gini_cifar100 and so on: one measurement of all runs, in one file.
    for name, summarising in study.targets.measurements().items():
        variants[f"measure_{name}_{part}"] = (
            [study.measurements(name, part, lesions=True)],
            study.path(f"measurements/{dataset}/{name}.csv"),
            {"code": code_of("divnorm.report.gather:write"), "labels": study.labels},
        )
        # gini_by_epoch_cifar100 and so on: its figure over the epochs that were kept.
        if study.settings.keep_epochs:
            files = report(study.figure(f"{dataset}/{name}_by_epoch"), category="During training")
            variants[f"{name}_by_epoch_{part}"] = (
                [study.measurements(name, part, epochs=True)],
                files,
                {"code": code_of("divnorm.figures.by_epoch:draw", *summarising), "labels": study.labels},
            )
        # compare_gini_cifar100 and so on: its differences between the pairs of `compare`.
        if pairs := dataset and study.targets.pairs_on(dataset, name):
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
