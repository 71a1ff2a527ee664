# The laptop study's first pairs at twice its width.
extends: batch-pairs.yaml
seeds: {cifar100: 2}
network: {width: 0.5}
training: {epochs: 12, drop_every: 9}
