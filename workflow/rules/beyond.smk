# Figures of what the paper did not ask. A run that was stored without these measurements and without its weights can
# never get them, so each figure leaves such runs out and says so.
use rule fig01 as contrast_response with:
    input:
        gratings=study.measurements("gratings", "cifar100", epochs=True, where_possible=True),
        check=study.check(),
    output:
        report(study.figure("contrast_response"), CAPTION, category="Beyond the paper"),
    log:
        study.log("contrast_response"),
    params:
        code=code_of("divnorm.figures.gratings:by_layer"),
        caption="Whether each layer's units saturate with contrast, sum sublinearly and are suppressed by a mask.",
    localrule: True


use rule fig01 as pool_strength with:
    input:
        pool=study.measurements("pool", "cifar100", lambda norms: "divisive" in norms, epochs=True, where_possible=True),
        check=study.check(),
    output:
        report(study.figure("pool_strength"), CAPTION, category="Beyond the paper"),
    log:
        study.log("pool_strength"),
    params:
        code=code_of("divnorm.figures.pool:by_layer"),
        caption="How strongly each divisive layer divides: the size of its pool term on validation images.",
    localrule: True


use rule fig01 as corrupted_accuracy with:
    input:
        corruptions=study.measurements("corruptions", "cifar100", epochs=True, where_possible=True),
        check=study.check(),
    output:
        report(study.figure("corrupted_accuracy"), CAPTION, category="Beyond the paper"),
    log:
        study.log("corrupted_accuracy"),
    params:
        code=code_of("divnorm.figures.corruptions:by_level"),
        caption="Accuracy under noise, blur, low contrast, overexposure and JPEG, as a share of that on clean images.",
    localrule: True


# Only a study that has lesions or controls has this figure.
if asking_why := study.targets.asking_why():

    use rule fig01 as why with:
        input:
            gini=asking_why[0],
            check=study.check(),
        output:
            report(study.figure("why"), CAPTION, category="Beyond the paper"),
        log:
            study.log("why"),
        params:
            code=code_of("divnorm.figures.why:draw"),
            pairs=lambda _wildcards, pairs=asking_why[1]: pairs,
            caption="What each lesion of a trained network, and each control of the layer, does to accuracy and sparsity.",
        localrule: True
