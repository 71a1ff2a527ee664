# NoNorm and Divisive with the stabilizer, and Divisive's α starting at the paper's 0.1.
extends: batch-pairs.yaml
seeds: {cifar100: 1}
only_models: [NoNorm, Divisive]
divisive: {alone: {alpha: 0.1}}
stabilizer: {calibrate: true, clip_norm: 1, without: []}
