"""For the Snakefile, whose imports must work in every release: they come before its check of the release."""

from divnorm.tracing.layers import ACTIVATIONS as ACTIVATIONS
