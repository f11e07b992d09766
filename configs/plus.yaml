# Beyond the paper. Lay it over any other preset, and try a third of that one's epochs.
augment:
  recolour: 0.5
optimizer:
  lr: 1.0e-3
  schedule: cosine
