# Does the text's initial α of 0.1 divide too little?
extends: long
seeds: {cifar100: 3}
models: {DivisiveBatchAlpha1: [divisive, batch]}
only_models: [Batch, DivisiveBatch, DivisiveBatchAlpha1]
exceptions: {cifar100: {DivisiveBatchAlpha1: {divisive: {alpha: 1}}}}
