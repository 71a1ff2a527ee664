# The paper's study with the three seeds that a verdict needs on ImageNet and in the sweep.
extends: paper
seeds: {imagenet: 3}
sweep: {seeds: 3}
