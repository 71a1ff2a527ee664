# The other two canonical norms.
extends: long
seeds: {cifar100: 3}
only_models: [Group, DivisiveGroup, Layer, DivisiveLayer]
