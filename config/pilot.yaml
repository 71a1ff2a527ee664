# The first step on a cluster: the paper's eight models on CIFAR-100 at full width. `paper` uses all of its runs.
extends: paper
datasets: {imagenet: null}
seeds: {cifar100: 7}
sweep: {models: []}
# Simulating manifold capacity would take three times the core-hours of all the rest. `paper` does it later, on the same runs.
simulate_on_cifar: false
