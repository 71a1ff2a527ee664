# Every rule on generated data, offline, in minutes. It tests the workflow, not the paper.
extends: laptop
datasets: {cifar100: shapes32, imagenet: shapes224}
seeds: {cifar100: 2}

network: {width: 0.125}
packing:
  generated_per_class: {cifar100: 100, imagenet: 48}
training:
  epochs: 4
  drop_every: 3
  batch_size: 16
  augmentation: {cifar100: pad-crop, imagenet: flip}
