"""The linear-chain CRF in torch. `reference` has the textbook's algorithms. It knows no scheme."""
