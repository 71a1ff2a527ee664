# The lesions of `why`, in three DivisiveBatch networks at quarter width. They train for the first 40 epochs of the
# paper's schedule, by which α has grown and the learning rate has dropped once.
extends: ../../../config/examples/lesions.yaml
seeds: {cifar100: [8, 9, 10]}
device: cpu
threads: 1
network: {width: 0.25}
training: {epochs: 40, precision: auto}
keep_epochs: []
analyses:
  gini: {images: 1000}
