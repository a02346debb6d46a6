"""The linear-chain CRF. It depends on nothing else in nertagger, and knows no tag scheme."""
