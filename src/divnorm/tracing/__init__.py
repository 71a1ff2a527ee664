"""Finding the operations of any network, and recording their outputs. Imports no other part of the package."""
