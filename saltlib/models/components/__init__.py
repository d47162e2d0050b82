"""Components that several backbones share: the aligner, pitch features, layers and losses."""
