# The two runs that PLAN.md needs to tell which recipe gave the paper's numbers.
extends: authors-code
datasets: {imagenet: null}
sweep: {models: []}
seeds: 1
only_models: [NoNorm, Batch]
device: cpu
