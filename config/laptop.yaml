# Real results without a cluster: hours on a CPU.
extends: paper
datasets: {imagenet: imagenette}
seeds: {cifar100: 3}
device: auto
threads: 1

network: {width: 0.25}
training:
  epochs: 12
  drop_every: 9
  batch_size: {imagenet: 32}
  precision: auto

sweep: {models: [DivisiveBatch, DivisiveGroup, DivisiveLayer], lam: [1, 10], k: [0.5, 10]}
analyses:
  attacks: {images: 64}
  manifolds: {images: 50, dimensions: 1000}
repeat_on_cifar: 0
