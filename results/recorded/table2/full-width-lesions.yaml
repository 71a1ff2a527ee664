# The run of DivisiveBatch that PLAN.md gives to a CPU, with the five lesions of `why` that change every block.
extends: ../../../config/examples/lesions.yaml
seeds: {cifar100: [6]}
only_models: [Intact, Shuffled, Uniform, SelfOnly, NoPool]
device: cpu
