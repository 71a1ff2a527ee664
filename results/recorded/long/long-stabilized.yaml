# Divisive needs the stabilizer; NoNorm with it is the control.
extends: long
seeds: {cifar100: 3}
only_models: [NoNorm, Divisive]
stabilizer: {calibrate: true, clip_norm: 1, without: []}
