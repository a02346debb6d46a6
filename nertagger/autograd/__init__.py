"""The loops of `kernels` as autograd functions, for training on a CPU."""
