"""What `divnorm bench` times."""
