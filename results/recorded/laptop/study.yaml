# The `laptop` study with every setting written out.
device: auto
threads: 1
name: laptop
datasets: {cifar100: cifar100, imagenet: imagenette}
seeds: {cifar100: 3, imagenet: 1}
models:
  NoNorm: []
  LRN: [lrn]
  Batch: [batch]
  Group: [group]
  Layer: [layer]
  Divisive: [divisive]
  DivisiveBatch: [divisive, batch]
  DivisiveGroup: [divisive, group]
  DivisiveLayer: [divisive, layer]
only_models: null
imagenet_only: [LRN]
network:
  width: {cifar100: 0.25, imagenet: 0.25}
  second_filter: {cifar100: 3, imagenet: 3}
  groups: 4
  channels_per_group: null
  conv_init: he
  linear_init: pytorch
  lrn_beta: 0.75
  lrn_blocks: [1, 2]
divisive:
  combined: {lam: 10.0, alpha: 0.1, beta: 1.0, k: 10.0}
  alone: {lam: 1.0, alpha: 0.1, beta: 1.0, k: 0.5}
exceptions: {}
stabilizer:
  calibrate: {cifar100: true, imagenet: true}
  clip_norm: {cifar100: 1.0, imagenet: 1.0}
  without: [NoNorm, LRN]
training:
  epochs: {cifar100: 12, imagenet: 12}
  batch_size: {cifar100: 128, imagenet: 32}
  drop_last: false
  learning_rate: {cifar100: 0.01, imagenet: 0.01}
  drop_every: {cifar100: 9, imagenet: 9}
  momentum: 0.9
  weight_decay: 0.0001
  divisive_weight_decay: 0.0
  augmentation: {cifar100: resized-crop, imagenet: resized-crop}
  validation_resize: short-side
  training_accuracy: running
  precision: auto
packing:
  short_side: 256
  jpeg_quality: 90
  skip_unreadable: false
  allow_incomplete: false
  generated_per_class: {cifar100: 400, imagenet: 80}
keep_epochs: []
partial: false
sweep:
  models: [DivisiveBatch, DivisiveGroup, DivisiveLayer]
  lam: [1.0, 10.0]
  k: [0.5, 10.0]
  seeds: 1
  stabilizer: false
analyses:
  gini: {signed: abs, images: null}
  activity: {images: null}
  correlation: {kind: pearson}
  attacks:
    norms: [l2]
    images: 64
    points: 9
    steps: null
    seed: 0
  manifolds: {classes: 50, choice: least-correlated, images: 50, samples: 5, dimensions: 1000, seed: 0}
  mean_field: {kappa: 0.0, probes: 200, rank: null}
  simulation: {trials: 20}
repeat_on_cifar: 0
measurements: {}
