# Every rule on generated data, offline, in minutes. It tests the workflow, not the paper.
extends: laptop
datasets: {cifar100: shapes32, imagenet: shapes224}
seeds: 1

network: {width: 0.125}
packing:
  generated_per_class: {cifar100: 100, imagenet: 48}
training:
  epochs: {cifar100: 3, imagenet: 4}
  drop_every: 3
  learning_rate: {imagenet: 0.005}
  batch_size: 16
  augmentation: {cifar100: pad-crop, imagenet: flip}

sweep: {models: [DivisiveBatch, DivisiveGroup, DivisiveLayer], k: [10]}
analyses:
  attacks: {images: 4, points: 3, steps: 2}
  manifolds: {images: 3, samples: 1, dimensions: 100}
  mean_field: {probes: 50, rank: 1}
  simulation: {trials: 5}
