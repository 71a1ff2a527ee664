# Why does the layer help? Lesions of the trained DivisiveBatch of `pilot`, and four trained controls. See docs/lesions.md.
extends: pilot

models:
  Intact: {from: DivisiveBatch, lesion: intact}
  Shuffled: {from: DivisiveBatch, lesion: shuffled}
  Uniform: {from: DivisiveBatch, lesion: uniform}
  SelfOnly: {from: DivisiveBatch, lesion: self}
  NoPool: {from: DivisiveBatch, lesion: none}
  NoPool1: {from: DivisiveBatch, lesion: none, blocks: [1]}
  NoPool2: {from: DivisiveBatch, lesion: none, blocks: [2]}
  NoPool3: {from: DivisiveBatch, lesion: none, blocks: [3]}
  NoPool4: {from: DivisiveBatch, lesion: none, blocks: [4]}
  NoPool5: {from: DivisiveBatch, lesion: none, blocks: [5]}

  DivisiveBatchAlpha1: [{divisive: {alpha: 1}}, batch]
  FrozenAlpha1: [{divisive: {alpha: 1, learn: []}}, batch]
  # In each block, α is set so that the pool starts with the same total weight as DivisiveBatch's mean pool at full width.
  AllChannels: [{divisive: {pool: all, alpha: [0.168, 0.187, 0.192, 0.190, 0.190]}}, batch]
  Unsquared: [{divisive: {exponent: 1}}, batch]

compare:
  - [Intact, DivisiveBatch]
  - [Shuffled, Intact]
  - [Uniform, Intact]
  - [SelfOnly, Intact]
  - [NoPool, Intact]
  - [NoPool1, Intact]
  - [NoPool2, Intact]
  - [NoPool3, Intact]
  - [NoPool4, Intact]
  - [NoPool5, Intact]
  - [DivisiveBatchAlpha1, DivisiveBatch]
  - [FrozenAlpha1, DivisiveBatchAlpha1]
  - [AllChannels, DivisiveBatch]
  - [Unsquared, DivisiveBatch]
