# One rule for each table and figure. The script calls `code` with the inputs, which `labels` describes, and with any
# other params. "cifar100" and "imagenet" are the paper's data sets, or whatever the study puts in their place.
# The category is the output's topic in the report. `use rule` does not pass on `localrule`.
CAPTION = "../report/caption.rst"
FOUR = exactly(("divisive",), (), ("divisive", "batch"), ("batch",))
EVERY_OPERATION = ["manifolds_relu", "manifolds_other"]
SPARSITY = "the Gini index" if study.settings.sparsity_measure == "gini" else study.settings.sparsity_measure


rule table2:
    input:
        runs=study.runs("cifar100"),
        check=study.check(),
    output:
        report(study.table("table2"), CAPTION, category="Accuracy"),
    log:
        study.log("table2"),
    params:
        code=code_of("divnorm.report.accuracy_table:write"),
        labels=study.labels,
        caption="Final top-1 accuracy (%) of the networks for small images, beside the paper's on CIFAR-100.",
    localrule: True
    resources:
        **LIGHT,
    conda:
        ENVIRONMENT
    script:
        "../scripts/draw.py"


use rule table2 as table1 with:
    input:
        runs=study.runs("imagenet"),
        check=study.check(),
    output:
        report(study.table("table1"), CAPTION, category="Accuracy"),
    log:
        study.log("table1"),
    params:
        caption="Final top-1 accuracy (%) of the networks for photographs, beside the paper's on ImageNet.",
    localrule: True


rule fig01:
    input:
        runs=study.runs("cifar100"),
        check=study.check(),
    output:
        report(study.figure("fig01"), CAPTION, category="Accuracy"),
    log:
        study.log("fig01"),
    params:
        code=code_of("divnorm.figures.learning_curves:by_model"),
        labels=study.labels,
        caption="Validation and training accuracy by epoch.",
    localrule: True
    resources:
        **LIGHT,
    conda:
        ENVIRONMENT
    script:
        "../scripts/draw.py"


use rule fig01 as effect with:
    input:
        runs=study.runs("cifar100", all_but_lrn),
        check=study.check(),
    output:
        report(study.figure("effect"), CAPTION, category="Accuracy"),
    log:
        study.log("effect"),
    params:
        code=code_of("divnorm.figures.effect:at_the_end"),
        caption="The change in accuracy when divisive normalization is added to each base model, on clean and on"
        " augmented validation images.",
    localrule: True


use rule effect as effect_curve with:
    input:
        runs=study.runs("cifar100", all_but_lrn),
        check=study.check(),
    output:
        report(study.figure("effect_curve"), CAPTION, category="Accuracy"),
    log:
        study.log("effect_curve"),
    params:
        code=code_of("divnorm.figures.effect:by_epoch"),
        caption="The change in accuracy from adding divisive normalization, after each epoch.",
    localrule: True


use rule fig01 as fig02 with:
    input:
        power=study.measurements("radial_power", "imagenet", all_but_lrn),
        check=study.check(),
    output:
        report(study.figure("fig02"), CAPTION, category="Filters"),
    log:
        study.log("fig02"),
    params:
        code=code_of("divnorm.figures.filters:radial_power"),
        caption="Fourier power of the first layer's filters by spatial frequency, for each colour and family of"
        " models, and as a share of all their power.",
    localrule: True


use rule fig01 as fig03 with:
    input:
        filters=study.measurements("filters", "imagenet", exactly(("divisive",))),
        check=study.check(),
    output:
        report(study.figure("fig03"), CAPTION, category="Filters"),
    log:
        study.log("fig03"),
    params:
        code=code_of("divnorm.figures.filters:by_channel"),
        caption="The first filters of Divisive, one colour channel at a time.",
    localrule: True


use rule fig03 as fig04 with:
    input:
        filters=study.measurements("filters", "imagenet", exactly(())),
        check=study.check(),
    output:
        report(study.figure("fig04"), CAPTION, category="Filters"),
    log:
        study.log("fig04"),
    params:
        caption="The first filters of NoNorm, one colour channel at a time.",
    localrule: True


use rule fig01 as fig05 with:
    input:
        manifolds=study.measurements("manifolds_relu", "imagenet", FOUR),
        check=study.check(),
    output:
        report(study.figure("fig05"), CAPTION, category="Manifolds"),
    log:
        study.log("fig05"),
    params:
        code=code_of("divnorm.figures.manifolds:at_relus"),
        caption="Mean-field capacity, radius, dimension and centre correlation of the class manifolds, at each ReLU.",
    localrule: True


use rule fig01 as fig06 with:
    input:
        sparsity=study.measurements(study.settings.sparsity_measure, "cifar100", all_but_lrn),
        check=study.check(),
    output:
        report(study.figure("fig06"), CAPTION, category="Sparsity"),
    log:
        study.log("fig06"),
    params:
        code=code_of("divnorm.figures.sparsity:by_operation"),
        caption=f"Sparsity, as {SPARSITY}, after each operation. Marks show the normalization steps.",
    localrule: True


use rule fig01 as fig07 with:
    input:
        runs=study.runs("cifar100", exactly(("divisive", "batch"), ("batch",)), sweep=True),
        check=study.check(),
    output:
        report(study.figure("fig07"), CAPTION, category="Sweep"),
    log:
        study.log("fig07"),
    params:
        code=code_of("divnorm.figures.sweep:accuracy"),
        caption="Validation accuracy of DivisiveBatch from each pair of initial λ and k.",
    localrule: True


use rule fig07 as fig08 with:
    input:
        runs=study.runs("cifar100", exactly(("divisive", "group"), ("group",)), sweep=True),
        check=study.check(),
    output:
        report(study.figure("fig08"), CAPTION, category="Sweep"),
    log:
        study.log("fig08"),
    params:
        caption="Validation accuracy of DivisiveGroup from each pair of initial λ and k.",
    localrule: True


use rule fig07 as fig09 with:
    input:
        runs=study.runs("cifar100", exactly(("divisive", "layer"), ("layer",)), sweep=True),
        check=study.check(),
    output:
        report(study.figure("fig09"), CAPTION, category="Sweep"),
    log:
        study.log("fig09"),
    params:
        caption="Validation accuracy of DivisiveLayer from each pair of initial λ and k.",
    localrule: True


use rule fig01 as fig10 with:
    input:
        runs=study.runs("cifar100", exactly(("divisive", "batch")), sweep=True),
        check=study.check(),
    output:
        report(study.figure("fig10"), CAPTION, category="Sweep"),
    log:
        study.log("fig10"),
    params:
        code=code_of("divnorm.figures.sweep:parameters"),
        caption="How λ, α, β and k change during training in each block of DivisiveBatch; λ and k relative to their"
        " start.",
    localrule: True


use rule fig10 as fig11 with:
    input:
        runs=study.runs("cifar100", exactly(("divisive", "group")), sweep=True),
        check=study.check(),
    output:
        report(study.figure("fig11"), CAPTION, category="Sweep"),
    log:
        study.log("fig11"),
    params:
        caption="How λ, α, β and k change during training in each block of DivisiveGroup; λ and k relative to their"
        " start.",
    localrule: True


use rule fig10 as fig12 with:
    input:
        runs=study.runs("cifar100", exactly(("divisive", "layer")), sweep=True),
        check=study.check(),
    output:
        report(study.figure("fig12"), CAPTION, category="Sweep"),
    log:
        study.log("fig12"),
    params:
        caption="How λ, α, β and k change during training in each block of DivisiveLayer; λ and k relative to their"
        " start.",
    localrule: True


use rule fig01 as alpha_beta with:
    input:
        runs=study.runs("cifar100", divisive_alexnets),
        check=study.check(),
    output:
        report(study.figure("alpha_beta"), CAPTION, category="Sweep"),
    log:
        study.log("alpha_beta"),
    params:
        code=code_of("divnorm.figures.alpha_beta:by_epoch"),
        caption="α and β by epoch, in the models of the accuracy table.",
    localrule: True


use rule fig01 as fig13 with:
    input:
        manifolds=study.measurements(EVERY_OPERATION, "imagenet", family("batch")),
        check=study.check(),
    output:
        report(study.figure("fig13"), CAPTION, category="Manifolds"),
    log:
        study.log("fig13"),
    params:
        code=code_of("divnorm.figures.manifolds:by_operation"),
        caption="Mean-field capacity, radius, dimension and centre correlation of the class manifolds, after each"
        " convolution, ReLU and normalization, for the batch norm family.",
    localrule: True


use rule fig13 as fig14 with:
    input:
        manifolds=study.measurements(EVERY_OPERATION, "imagenet", family("group")),
        check=study.check(),
    output:
        report(study.figure("fig14"), CAPTION, category="Manifolds"),
    log:
        study.log("fig14"),
    params:
        caption="Mean-field capacity, radius, dimension and centre correlation of the class manifolds, after each"
        " convolution, ReLU and normalization, for the group norm family.",
    localrule: True


use rule fig13 as fig15 with:
    input:
        manifolds=study.measurements(EVERY_OPERATION, "imagenet", family("layer")),
        check=study.check(),
    output:
        report(study.figure("fig15"), CAPTION, category="Manifolds"),
    log:
        study.log("fig15"),
    params:
        caption="Mean-field capacity, radius, dimension and centre correlation of the class manifolds, after each"
        " convolution, ReLU and normalization, for the layer norm family.",
    localrule: True


use rule fig01 as fig16 with:
    input:
        manifolds=study.measurements(["manifolds_relu", "manifolds_simulated"], "imagenet", FOUR),
        check=study.check(),
    output:
        report(study.figure("fig16"), CAPTION, category="Manifolds"),
    log:
        study.log("fig16"),
    params:
        code=code_of("divnorm.figures.manifolds:against_simulation"),
        caption="Capacity by mean-field theory against capacity by simulation.",
    localrule: True


use rule fig01 as fig17 with:
    input:
        activity=study.measurements("activity", "cifar100", family("batch")),
        check=study.check(),
    output:
        report(study.figure("fig17"), CAPTION, category="Sparsity"),
    log:
        study.log("fig17"),
    params:
        code=code_of("divnorm.figures.sparsity:activity"),
        caption="How often the units of each layer are active, for the batch norm family.",
    localrule: True


use rule fig17 as fig18 with:
    input:
        activity=study.measurements("activity", "cifar100", family("group")),
        check=study.check(),
    output:
        report(study.figure("fig18"), CAPTION, category="Sparsity"),
    log:
        study.log("fig18"),
    params:
        caption="How often the units of each layer are active, for the group norm family.",
    localrule: True


use rule fig17 as fig19 with:
    input:
        activity=study.measurements("activity", "cifar100", family("layer")),
        check=study.check(),
    output:
        report(study.figure("fig19"), CAPTION, category="Sparsity"),
    log:
        study.log("fig19"),
    params:
        caption="How often the units of each layer are active, for the layer norm family.",
    localrule: True


use rule fig01 as fig20 with:
    input:
        filters=study.measurements("filters", "imagenet", exactly(("divisive",))),
        check=study.check(),
    output:
        report(study.figure("fig20"), CAPTION, category="Filters"),
    log:
        study.log("fig20"),
    params:
        code=code_of("divnorm.figures.filters:in_colour"),
        caption="The first filters of Divisive, in colour.",
    localrule: True


use rule fig20 as fig21 with:
    input:
        filters=study.measurements("filters", "imagenet", exactly(())),
        check=study.check(),
    output:
        report(study.figure("fig21"), CAPTION, category="Filters"),
    log:
        study.log("fig21"),
    params:
        caption="The first filters of NoNorm, in colour.",
    localrule: True


use rule fig20 as fig22 with:
    input:
        filters=study.measurements("filters", "imagenet", exactly(("divisive", "batch"))),
        check=study.check(),
    output:
        report(study.figure("fig22"), CAPTION, category="Filters"),
    log:
        study.log("fig22"),
    params:
        caption="The first filters of DivisiveBatch, in colour.",
    localrule: True


use rule fig20 as fig23 with:
    input:
        filters=study.measurements("filters", "imagenet", exactly(("batch",))),
        check=study.check(),
    output:
        report(study.figure("fig23"), CAPTION, category="Filters"),
    log:
        study.log("fig23"),
    params:
        caption="The first filters of Batch, in colour.",
    localrule: True


use rule fig01 as fig24 with:
    input:
        attacks=study.measurements("attacks", "imagenet"),
        check=study.check(),
    output:
        report(study.figure("fig24"), CAPTION, category="Attacks"),
    log:
        study.log("fig24"),
    params:
        code=code_of("divnorm.figures.attacks:curves"),
        attack="pgd",
        caption="Accuracy against the size of the perturbation, under projected gradient descent (PGD).",
    localrule: True


use rule fig24 as fig25 with:
    input:
        attacks=study.measurements("attacks", "imagenet"),
        check=study.check(),
    output:
        report(study.figure("fig25"), CAPTION, category="Attacks"),
    log:
        study.log("fig25"),
    params:
        attack="fgsm",
        caption="Accuracy against the size of the perturbation, under one step along the gradient (FGSM).",
    localrule: True


use rule fig24 as fig26 with:
    input:
        attacks=study.measurements("attacks", "imagenet"),
        check=study.check(),
    output:
        report(study.figure("fig26"), CAPTION, category="Attacks"),
    log:
        study.log("fig26"),
    params:
        attack="noise",
        caption="Accuracy against the size of the perturbation, under Gaussian noise.",
    localrule: True


use rule fig01 as fig27 with:
    input:
        decisions=study.measurements("shape_bias", "imagenet", or_pretrained(family("batch"))),
        check=study.check(),
    output:
        report(study.figure("fig27"), CAPTION, category="Shape bias"),
    log:
        study.log("fig27"),
    params:
        code=code_of("divnorm.figures.shape_bias:by_category"),
        caption="Decisions for the shape rather than the texture, on images in which the two conflict.",
    localrule: True


use rule fig01 as fig28 with:
    input:
        correlation=study.measurements("correlation", "imagenet", family("batch")),
        check=study.check(),
    output:
        report(study.figure("fig28"), CAPTION, category="Filters"),
    log:
        study.log("fig28"),
    params:
        code=code_of("divnorm.figures.correlation:by_distance"),
        caption="Correlation of filters by their distance along the channels, for the batch norm family.",
    localrule: True


use rule fig28 as fig29 with:
    input:
        correlation=study.measurements("correlation", "imagenet", family("group")),
        check=study.check(),
    output:
        report(study.figure("fig29"), CAPTION, category="Filters"),
    log:
        study.log("fig29"),
    params:
        caption="Correlation of filters by their distance along the channels, for the group norm family.",
    localrule: True


use rule fig28 as fig30 with:
    input:
        correlation=study.measurements("correlation", "imagenet", family("layer")),
        check=study.check(),
    output:
        report(study.figure("fig30"), CAPTION, category="Filters"),
    log:
        study.log("fig30"),
    params:
        caption="Correlation of filters by their distance along the channels, for the layer norm family.",
    localrule: True


use rule fig01 as fig31 with:
    input:
        variance=study.measurements("circular_variance", "imagenet", all_but_lrn),
        check=study.check(),
    output:
        report(study.figure("fig31"), CAPTION, category="Filters"),
    log:
        study.log("fig31"),
    params:
        code=code_of("divnorm.figures.orientation:violins"),
        caption="Circular variance of the first layer's filters. Lower values mean sharper tuning to one orientation.",
    localrule: True
