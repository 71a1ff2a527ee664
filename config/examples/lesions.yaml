# The lesions of `why` without its controls, so only DivisiveBatch is trained. `pilot` and `why` share that run.
extends: why
only_models: [Intact, Shuffled, Uniform, SelfOnly, NoPool, NoPool1, NoPool2, NoPool3, NoPool4, NoPool5]
