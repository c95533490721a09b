"""The model configuration, the network architectures and the backends that run them."""
