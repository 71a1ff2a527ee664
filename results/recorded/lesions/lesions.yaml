# The lesions of `why`, in three DivisiveBatch networks that are trained as in `long`: 90 epochs at quarter width.
extends: ../../../config/examples/lesions.yaml
seeds: {cifar100: [8, 9, 10]}
device: cpu
threads: 1
network: {width: 0.25}
training: {precision: auto}
keep_epochs: []
analyses:
  gini: {images: 1000}
