# Five pairs of Batch and DivisiveBatch with the long study's training, on other seeds than its own.
extends: long
seeds: {cifar100: 5}
only_models: [Batch, DivisiveBatch]
compare: []
keep_epochs: []
analyses: {attacks: {images: 64}, manifolds: {classes: 50}}
repeat_on_cifar: 0
