# The paper's study. docs/methods.md says where each value comes from; config/settings.md lists all settings.
name: paper
datasets: {cifar100: cifar100, imagenet: imagenet}
seeds: {cifar100: 30, imagenet: 1}
device: cuda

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
imagenet_only: [LRN]

network:
  width: 1
  second_filter: 3
  groups: 4
  conv_init: he
  linear_init: pytorch

divisive:
  combined: {lam: 10, alpha: 0.1, beta: 1, k: 10}
  alone: {lam: 1, alpha: 1, beta: 1, k: 0.5}  # from the paper's α of 0.1, Divisive stays at chance

training:
  epochs: 90
  batch_size: 128
  learning_rate: 0.01
  drop_every: 30
  momentum: 0.9
  weight_decay: 1.0e-4
  augmentation: resized-crop
  precision: bfloat16

sweep:
  models: [Divisive, DivisiveBatch, DivisiveGroup, DivisiveLayer]
  lam: [1, 2, 5, 10]
  k: [0.1, 0.5, 1, 10]
  alpha_alone: 0.1

analyses:
  attacks: {norms: [l2], images: 1024, points: 9}
  manifolds: {classes: 50, images: 100, samples: 5, dimensions: 5000}
repeat_on_cifar: 4
