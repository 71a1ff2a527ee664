# NoNorm as the paper trains it.
extends: batch-pairs.yaml
seeds: {cifar100: 1}
only_models: [NoNorm]
