# The long study's runs at the paper's own width.
extends: long
seeds: {cifar100: 1}
only_models: [Batch, DivisiveBatch]
network: {width: 1}
threads: 2
