"""What runs a model: the runtime, torch or ONNX Runtime. `choice` picks one."""
