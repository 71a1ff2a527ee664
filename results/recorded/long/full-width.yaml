# Table 2 at the paper's own width, on one seed.
extends: long
seeds: {cifar100: 1}
only_models: [NoNorm, Batch, Group, Layer, Divisive, DivisiveBatch, DivisiveGroup, DivisiveLayer]
network: {width: 1}
threads: 2
keep_epochs: []
analyses:
  gini: {images: 1000}
