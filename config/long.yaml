# The paper's own schedule on all of CIFAR-100, at quarter width. results/recorded/long/PLAN.md is its plan.
extends: laptop
datasets: {imagenet: null}
seeds: {cifar100: 5}
only_models: [Batch, DivisiveBatch]

training: {epochs: 90, drop_every: 30}
sweep: {models: []}
