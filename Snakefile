"""From raw images to the paper's figures and a verdict on its claims. Rules hold only wiring."""

from snakemake.utils import min_version

from divnorm.workflow.wiring import ALL_FIGURES, Wiring

min_version("9.27")

# Reads the study: --config study=NAME, --configfile FILE, or config/local.yaml. See config/README.md.
wiring = Wiring(workflow)
study, plan = wiring.study, wiring.plan
ENVIRONMENT = f"{workflow.basedir}/envs/divnorm.yaml"


include: "workflow/rules/data.smk"
include: "workflow/rules/train.smk"
include: "workflow/rules/measure.smk"
include: "workflow/rules/draw.smk"


onstart:
    wiring.before_jobs()


onsuccess:
    wiring.after_jobs()


onerror:
    wiring.after_jobs()


rule all_figures:
    default_target: True
    input:
        wiring.files_of(*ALL_FIGURES),


rule train_all:
    input:
        wiring.receipts(),


rule measure_all:
    input:
        lambda _: wiring.all_measurements(),


# table1, fig06, fig02_cifar100, measure_gini, claims, report and so on.
for target in wiring.targets:

    rule:
        name:
            target
        input:
            wiring.files_of(target),
