"""The network architectures. The attribute names of their modules are safetensors keys."""
