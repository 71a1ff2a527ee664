"""AlexNet and the other networks: building one from a recipe, and loading a trained one."""
