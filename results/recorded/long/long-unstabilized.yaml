# NoNorm as the paper trains it.
extends: long
seeds: {cifar100: 3}
only_models: [NoNorm]
stabilizer: {calibrate: false, clip_norm: null}
