# The paper's closing question: does it matter which units share a pool?
extends: laptop
datasets: {imagenet: null}
sweep: {models: []}

models:
  Ring: [{divisive: {pool: ring}}, batch]
  Sheet: [{divisive: {pool: sheet}}, batch]
  Cube: [{divisive: {pool: cube}}, batch]
  Surround: [{divisive: {surround: 3}}, batch]      # pools over nearby positions too
only_models: [DivisiveBatch, Ring, Sheet, Cube, Surround]

compare:
  - [Ring, DivisiveBatch]
  - [Sheet, DivisiveBatch]
  - [Cube, DivisiveBatch]
  - [Surround, DivisiveBatch]
