"""The linear-chain CRF in torch. It knows nothing of tagging schemes.

Start with `reference`, the textbook's algorithms, or with `layer`, the public `CRF` module.
`functional` puts the fastest `kernel` for a device under autograd: `cpu`, `cuda` or `portable`.
"""
