# The recipe of `vit-cpu` on DINOv2-B, for one card of 12 GB. Lay it over any data set's preset.
data:
  height: 252
  width: 126
batch:
  identities: 16
  instances: 4
  fit: true
augment:
  erase: 0.25
  recolour: auto
  jitter: 0.3
model:
  backbone: vit_base_patch14_dinov2.lvd142m
  streams: [raw]
  pooling: token
  stripes: 3
  classifier: bnneck
  classifier_bias: false
  classifier_std: 0.001
  embedding: normalised
  frozen_blocks: 3
  patch_dropout: 0.5
loss:
  smoothing: 0.1
  contrastive: 1
optimizer:
  lr: 1.0e-3
  backbone_share: 0.1
  layer_decay: 0.9
  schedule: cosine
  warmup: 1
  span: 10
train:
  epochs: 30
  eval_every: 2
