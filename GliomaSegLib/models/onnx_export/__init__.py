"""Exports a torch network as an ONNX graph without weights. Only saving a model needs this package."""
