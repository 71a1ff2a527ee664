"""The layer and the networks. Imports no other part of the package."""
