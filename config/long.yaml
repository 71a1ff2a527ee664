# All of Table 2 at the paper's schedule, at quarter width. results/recorded/long/PLAN.md is its plan.
extends: laptop
datasets: {imagenet: null}
seeds: {cifar100: [5, 6, 7]}

models:
  DivisiveBatchAlpha1: [{divisive: {alpha: 1}}, batch]  # α starts where the authors' code starts it
compare:
  - [Divisive, NoNorm]
  - [DivisiveBatch, Batch]
  - [DivisiveGroup, Group]
  - [DivisiveLayer, Layer]
  - [DivisiveBatchAlpha1, Batch]
  - [DivisiveBatchAlpha1, DivisiveBatch]

training: {epochs: 90, drop_every: 30}
keep_epochs: [0]
sweep: {models: []}
analyses:
  attacks: {images: 512}
  manifolds: {classes: 20}  # 50 classes are not separable in 1,000 dimensions, so the simulation would give only a bound
repeat_on_cifar: 5
