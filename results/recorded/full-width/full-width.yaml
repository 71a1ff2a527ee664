# The paper's own Batch and DivisiveBatch on CIFAR-100. PLAN.md says how the number of seeds comes about.
extends: long
seeds: {cifar100: 8}
network: {width: 1}
training: {precision: bfloat16}
analyses: {gini: {images: 2000}, manifolds: {samples: 2}}
