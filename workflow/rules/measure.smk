# One rule for each measurement. `key` is a hash of its `settings`. `update` keeps Snakemake from deleting the file
# first: if the weights are gone, it could not be made again. For a kept epoch, `key` ends in its number.
MEASURE = (
    "{params.job} --log {log:q} measure {wildcards.run} {output:q} {params.code:q} {params.settings:q}"
    " --gpus {resources.gpu} --threads {threads}"
)
IMAGES = "divnorm.data.images"  # how they are cropped and standardised


# Of the weights alone. Each takes a second.
localrules:
    filters,
    radial_power,
    circular_variance,
    correlation,
    correlation_by_filter,


rule filters:
    input:
        run=study.trained,
        check=study.check(),
    output:
        update(study.measurement("filters")),
    log:
        study.log("filters-{key}/{run}"),
    resources:
        **LIGHT,
    params:
        code=code_of("divnorm.measure.filters:measure"),
        settings=study.analysis("filters"),
        job=study.command,
    conda:
        ENVIRONMENT
    shell:
        MEASURE


use rule filters as radial_power with:
    input:
        run=study.trained,
        check=study.check(),
    output:
        update(study.measurement("radial_power")),
    log:
        study.log("radial_power-{key}/{run}"),
    params:
        code=code_of("divnorm.measure.radial_power:measure"),
        settings=study.analysis("radial_power"),


use rule filters as circular_variance with:
    input:
        run=study.trained,
        check=study.check(),
    output:
        update(study.measurement("circular_variance")),
    log:
        study.log("circular_variance-{key}/{run}"),
    params:
        code=code_of("divnorm.measure.circular_variance:measure"),
        settings=study.analysis("circular_variance"),


use rule filters as correlation with:
    input:
        run=study.trained,
        check=study.check(),
    output:
        update(study.measurement("correlation")),
    log:
        study.log("correlation-{key}/{run}"),
    params:
        code=code_of("divnorm.measure.correlation:measure"),
        settings=study.analysis("correlation"),


use rule filters as correlation_by_filter with:
    input:
        run=study.trained,
        check=study.check(),
    output:
        update(study.measurement("correlation_by_filter")),
    log:
        study.log("correlation_by_filter-{key}/{run}"),
    params:
        code=code_of("divnorm.measure.correlation_by_filter:measure"),
        settings=study.analysis("correlation_by_filter"),


# Of the network's response to images. Those with `warning` save their steps, and go on after the time limit.
rule gini:
    input:
        run=study.trained,
        data=study.data,
        check=study.check(),
    output:
        update(study.measurement("gini")),
    log:
        study.log("gini-{key}/{run}"),
    threads: study.threads
    resources:
        **study.resources(costs.one_pass),
    params:
        code=code_of("divnorm.measure.gini:measure", IMAGES),
        settings=study.analysis("gini"),
        job=study.command,
    conda:
        ENVIRONMENT
    shell:
        MEASURE


use rule gini as activity with:
    input:
        run=study.trained,
        data=study.data,
        check=study.check(),
    output:
        update(study.measurement("activity")),
    log:
        study.log("activity-{key}/{run}"),
    params:
        code=code_of("divnorm.measure.activity:measure", IMAGES),
        settings=study.analysis("activity"),


use rule gini as attacks with:
    input:
        run=study.trained,
        data=study.data,
        check=study.check(),
    output:
        update(study.measurement("attacks")),
    log:
        study.log("attacks-{key}/{run}"),
    resources:
        **study.resources(costs.attacks, gpu=True, warning=True),
    params:
        code=code_of("divnorm.measure.attacks:measure", IMAGES),
        settings=study.analysis("attacks"),


use rule gini as shape_bias with:
    input:
        run=study.trained,
        stimuli=study.stimuli,
        check=study.check(),
    output:
        update(study.measurement("shape_bias")),
    log:
        study.log("shape_bias-{key}/{run}"),
    params:
        code=code_of("divnorm.measure.shape_bias:measure"),
        settings=study.stimuli_settings,


use rule gini as manifolds_relu with:
    input:
        run=study.trained,
        data=study.data,
        check=study.check(),
    output:
        update(study.measurement("manifolds_relu")),
    log:
        study.log("manifolds_relu-{key}/{run}"),
    resources:
        **study.resources(costs.manifolds, warning=True),
    params:
        code=code_of("divnorm.measure.mean_field:at_relus", IMAGES),
        settings=study.analysis("manifolds_relu"),


use rule manifolds_relu as manifolds_other with:
    input:
        run=study.trained,
        data=study.data,
        check=study.check(),
    output:
        update(study.measurement("manifolds_other")),
    log:
        study.log("manifolds_other-{key}/{run}"),
    params:
        code=code_of("divnorm.measure.mean_field:at_other_operations", IMAGES),
        settings=study.analysis("manifolds_other"),


use rule gini as manifolds_simulated with:
    input:
        run=study.trained,
        data=study.data,
        check=study.check(),
    output:
        update(study.measurement("manifolds_simulated")),
    log:
        study.log("manifolds_simulated-{key}/{run}"),
    resources:
        **study.resources(costs.simulation, warning=True),
    params:
        code=code_of("divnorm.measure.simulation:measure", IMAGES),
        settings=study.analysis("manifolds_simulated"),
