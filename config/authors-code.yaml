# The authors' code (github.com/MikiMiller95/DivisiveNormalization at 420a7d8), where it differs from their text.
extends: paper

network:
  second_filter: {imagenet: 5}
  channels_per_group: 4
  conv_init: pytorch

exceptions:
  cifar100:
    NoNorm: {second_filter: 5}
    Divisive: {second_filter: 5, divisive: {lam: 2, alpha: 0.1, beta: 1, k: 1}}
    DivisiveBatch: {divisive: {lam: 2, alpha: 1, beta: 1, k: 1}}
    DivisiveGroup: {divisive: {lam: 2, alpha: 1, beta: 1, k: 1}}
    DivisiveLayer: {divisive: {lam: 10, alpha: 0.1, beta: 1, k: 1}}
  imagenet:
    Divisive: {divisive: {lam: 20, alpha: 1, beta: [1, 1, 1.5, 1, 1], k: 1}}
    DivisiveBatch: {divisive: {lam: 20, alpha: 1, beta: [1, 1, 1.5, 1, 1], k: 1}}
    DivisiveGroup: {divisive: {lam: 2, alpha: 1, beta: 1, k: 1}}
    DivisiveLayer: {divisive: {lam: 2, alpha: 0.5, beta: 0.5, k: 0.5}}
