"""The networks. Each is an emitter, which scores every tag for every token, under a CRF."""
