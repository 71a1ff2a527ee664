# The lesions of `why` without its controls. Only DivisiveBatch is trained, and `pilot` and `why` share its runs.
extends: why
only_models: [Intact, Shuffled, Uniform, SelfOnly, NoPool, NoPool1, NoPool2, NoPool3, NoPool4, NoPool5]
