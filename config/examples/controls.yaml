# Is it the squaring, the dividing or the learning of λ, α, β and k that changes the accuracy?
extends: laptop
datasets: {imagenet: null}
sweep: {models: []}

models:
  SquareBatch: [square, batch]                      # squares, and does not divide
  Unsquared: [{divisive: {exponent: 1}}, batch]     # divides, and does not square
  Frozen: [{divisive: {learn: []}}, batch]
only_models: [Batch, DivisiveBatch, SquareBatch, Unsquared, Frozen]

compare:
  - [DivisiveBatch, Batch]
  - [SquareBatch, DivisiveBatch]
  - [Unsquared, DivisiveBatch]
  - [Frozen, DivisiveBatch]
