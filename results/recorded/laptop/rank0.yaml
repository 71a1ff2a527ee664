# The laptop study with no direction removed from the manifolds' centres.
extends: laptop
analyses: {mean_field: {rank: 0}}
