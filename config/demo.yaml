# Runs every step on generated images, offline, in minutes. It tests the workflow, and says nothing about the paper.
extends: laptop
datasets: {cifar100: shapes32, imagenet: shapes224}
seeds: 1

network: {width: 0.125}
packing:
  generated_per_class: {cifar100: 100, imagenet: 48}
training:
  epochs: {cifar100: 3, imagenet: 4}
  drop_every: 3
  learning_rate: {cifar100: 0.003, imagenet: 0.005}  # in such small batches, NoNorm does not learn at 0.01
  batch_size: 16
  augmentation: {cifar100: pad-crop, imagenet: flip}

sweep: {k: [10]}
analyses:
  gini: {images: 16}
  activity: {images: 25}
  corruptions: {images: 32}
  pool: {images: 16}
  attacks: {images: 4, points: 3, steps: 1}
  manifolds: {images: 3, samples: 1, dimensions: 30}
  mean_field: {probes: 20, rank: 0}
  simulation: {trials: 5}
