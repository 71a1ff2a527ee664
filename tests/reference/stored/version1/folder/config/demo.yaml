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

analyses:
  attacks: {images: 8, points: 5, steps: 2}
  manifolds: {images: 5, samples: 2, dimensions: 100}
  mean_field: {probes: 50}
  simulation: {trials: 10}
