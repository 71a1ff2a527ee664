# One rule for each measurement. The output is a receipt, a link to the stored file. `key` is a hash of the `settings`,
# and for a kept epoch it ends in that number. `value` and `by` say what comparisons and figures by epoch show.
from divnorm.workflow.machine import is_on_cluster

MEASURE = (
    "{params.job} --log {log:q} measure {wildcards.run} {output:q} {params.code:q} {params.settings:q}"
    " --gpus {resources.gpu} --threads {threads}"
)
# On a cluster, the rules of this group share one job for each run, in which they take turns. See profiles/slurm.
SHORT = "short-{run}" if is_on_cluster() else None


# Of the weights alone. Each takes a second.
rule filters:
    input:
        run=study.trained,
        check=study.check(),
    output:
        study.measurement(
            "filters",
            value="magnitude",
            by=["channel"],
            derive="divnorm.results.summary:magnitudes",
            about="The mean magnitude of the first 25 filters' weights.",
        ),
    log:
        study.log("filters-{key}/{run}"),
    localrule: True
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
        study.measurement(
            "radial_power",
            value="power",
            by=["frequency"],
            about="The mean power of the first layer's filters.",
        ),
    log:
        study.log("radial_power-{key}/{run}"),
    params:
        code=code_of("divnorm.measure.radial_power:measure"),
        settings=study.analysis("radial_power"),
    localrule: True


use rule filters as circular_variance with:
    input:
        run=study.trained,
        check=study.check(),
    output:
        study.measurement(
            "circular_variance",
            value="circular_variance",
            by=["channel"],
            about="The mean over the first layer's filters.",
        ),
    log:
        study.log("circular_variance-{key}/{run}"),
    params:
        code=code_of("divnorm.measure.circular_variance:measure"),
        settings=study.analysis("circular_variance"),
    localrule: True


use rule filters as correlation with:
    input:
        run=study.trained,
        check=study.check(),
    output:
        study.measurement(
            "correlation",
            value="correlation",
            by=["layer"],
            where="distance == 1",
            about="The correlation of neighbouring filters.",
        ),
    log:
        study.log("correlation-{key}/{run}"),
    params:
        code=code_of("divnorm.measure.correlation:measure"),
        settings=study.analysis("correlation"),
    localrule: True


use rule filters as correlation_by_filter with:
    input:
        run=study.trained,
        check=study.check(),
    output:
        study.measurement(
            "correlation_by_filter",
            value="correlation",
            by=["layer"],
            where="band == 'near'",
            about="The correlation of filters up to 3 channels apart.",
        ),
    log:
        study.log("correlation_by_filter-{key}/{run}"),
    params:
        code=code_of("divnorm.measure.correlation_by_filter:measure"),
        settings=study.analysis("correlation_by_filter"),
    localrule: True


# Of the network's response to images. Each takes minutes.
rule gini:
    input:
        run=study.trained,
        data=study.data,
        check=study.check(),
    output:
        study.measurement(
            "gini",
            value="gini",
            by=["layer"],
            where=f"kind in {ACTIVATIONS}",
            about="The Gini index after each ReLU.",
        ),
    log:
        study.log("gini-{key}/{run}"),
    threads: study.measuring_threads
    group:
        SHORT
    resources:
        **study.resources(costs.one_pass_in_a_group),
        short_measurements=1,
    params:
        code=code_of("divnorm.measure.gini:measure"),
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
        study.measurement(
            "activity",
            value="layer_mean",
            by=["layer"],
            about="The mean probability that a unit is active.",
        ),
    log:
        study.log("activity-{key}/{run}"),
    params:
        code=code_of("divnorm.measure.activity:measure"),
        settings=study.analysis("activity"),


use rule gini as shape_bias with:
    input:
        run=study.trained,
        stimuli=study.stimuli,
        check=study.check(),
    output:
        study.measurement(
            "shape_bias",
            value="percent",
            derive="divnorm.results.summary:pooled_shape_bias",
            about="Shape decisions among those for shape or texture.",
        ),
    log:
        study.log("shape_bias-{key}/{run}"),
    params:
        code=code_of("divnorm.measure.shape_bias:measure"),
        settings=study.analysis("shape_bias"),


# These can take hours. They save their steps when they are warned, and go on after the time limit.
rule attacks:
    input:
        run=study.trained,
        data=study.data,
        check=study.check(),
    output:
        study.measurement(
            "attacks",
            value="accuracy",
            by=["attack", "norm"],
            where="epsilon > 0",
            about="Accuracy (%), as a mean over the values of ε above 0.",
        ),
    log:
        study.log("attacks-{key}/{run}"),
    threads: study.measuring_threads
    resources:
        **study.resources(costs.attacks, gpu=True, warning=True),
    params:
        code=code_of("divnorm.measure.attacks:measure"),
        settings=study.analysis("attacks"),
        job=study.command,
    conda:
        ENVIRONMENT
    shell:
        MEASURE


use rule attacks as manifolds_relu with:
    input:
        run=study.trained,
        data=study.data,
        check=study.check(),
    output:
        study.measurement("manifolds_relu", value="capacity", by=["layer"], about="Mean-field capacity at each ReLU."),
    log:
        study.log("manifolds_relu-{key}/{run}"),
    resources:
        **study.resources(costs.manifolds, warning=True),
    params:
        code=code_of("divnorm.measure.mean_field:at_relus"),
        settings=study.analysis("manifolds_relu"),


use rule manifolds_relu as manifolds_other with:
    input:
        run=study.trained,
        data=study.data,
        check=study.check(),
    output:
        study.measurement("manifolds_other", value="capacity", by=["operation"], about="Mean-field capacity."),
    log:
        study.log("manifolds_other-{key}/{run}"),
    params:
        code=code_of("divnorm.measure.mean_field:at_other_operations"),
        settings=study.analysis("manifolds_other"),


use rule attacks as manifolds_simulated with:
    input:
        run=study.trained,
        data=study.data,
        check=study.check(),
    output:
        study.measurement(
            "manifolds_simulated",
            value="capacity",
            by=["layer"],
            about="Simulated capacity, of the samples that gave one.",
        ),
    log:
        study.log("manifolds_simulated-{key}/{run}"),
    resources:
        **study.resources(costs.simulation, warning=True),
    params:
        code=code_of("divnorm.measure.simulation:measure"),
        settings=study.analysis("manifolds_simulated"),


# Beyond the paper. Each takes a minute or less. See docs/neurons.md.
use rule gini as accuracy with:
    input:
        run=study.trained,
        data=study.data,
        check=study.check(),
    output:
        study.measurement("accuracy", value="accuracy", about="Top-1 accuracy (%) on the validation images."),
    log:
        study.log("accuracy-{key}/{run}"),
    params:
        code=code_of("divnorm.measure.accuracy:measure"),
        settings=study.analysis("accuracy"),


use rule gini as corruptions with:
    input:
        run=study.trained,
        data=study.data,
        check=study.check(),
    output:
        study.measurement(
            "corruptions",
            value=["relative", "accuracy"],
            by=["corruption"],
            about="Means over the five levels, of the accuracy relative to that on clean images, and in percent.",
        ),
    log:
        study.log("corruptions-{key}/{run}"),
    params:
        code=code_of("divnorm.measure.corruptions:measure"),
        settings=study.analysis("corruptions"),


use rule gini as pool with:
    input:
        run=study.trained,
        data=study.data,
        check=study.check(),
    output:
        study.measurement(
            "pool",
            value=["median", "share_dividing"],
            by=["layer"],
            about="The median of the pool term S over the units above zero, and the share of them with S above 1.",
        ),
    log:
        study.log("pool-{key}/{run}"),
    params:
        code=code_of("divnorm.measure.pool:measure", "divnorm.nn.divisive", "divnorm.nn.variants"),
        settings=study.analysis("pool"),


use rule gini as gratings with:
    input:
        run=study.trained,
        data=study.data,  # at epoch 0, for the statistics of batch norm
        check=study.check(),
    output:
        study.measurement(
            "gratings",
            value=["slope", "summation", "masking"],
            by=["contrasts", "layer"],
            derive="divnorm.analysis.contrast_response:by_unit",
            about="Means over the units that respond, at contrasts of 1/64 to 1/16 (weak) and 1/8 to 1/2 (strong). A"
            " lower slope of log response on log contrast is more saturation. Summation is the response to a plaid over"
            " the sum of those to its two gratings, and masking is that over the response to the preferred one, so"
            " lower is more suppression.",
        ),
    log:
        study.log("gratings-{key}/{run}"),
    params:
        code=code_of("divnorm.measure.gratings:measure"),
        settings=study.analysis("gratings"),
