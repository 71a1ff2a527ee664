"""The layers and their kernels. Imports no other part of the package."""
