"""Gives `analysis.record_activations`. The lazy names of a package must come from its own modules."""

from divnorm.tracing.activations import record_activations as record_activations
