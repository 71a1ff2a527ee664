from functools import partial

# One rule for each measurement, the user's own included, so that each has a name in the graph.
for measurement, kind in wiring.kinds.items():

    rule:
        name:
            wiring.rule_name(measurement)
        input:
            partial(wiring.measure_inputs, measurement),
        output:
            study.results_dir / f"runs/{{run}}/measurements/{measurement}-{{key}}.csv",
        log:
            plan.folder / f"logs/{measurement}-{{key}}/{{run}}.log",
        threads: 1 if kind.reads == "weights" else study.threads
        localrule: kind.reads == "weights"  # a second each
        resources:
            **({} if kind.reads == "weights" else wiring.resources.measure(measurement, kind)),
        params:
            job=wiring.command,
            name=measurement,
        conda:
            ENVIRONMENT
        shell:
            "{params.job} --log {log:q} measure {params.name} {wildcards.run} {wildcards.key} --threads {threads}"
