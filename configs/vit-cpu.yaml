# DINOv2-S, for a laptop. It needs no masks, and uses them where people change clothes.
# The run is 400 steps long whatever the data. On a large set, give --train.epochs.
data:
  height: 168
  width: 70
batch:
  identities: 16
  instances: 2
  fit: true
augment:
  erase: 0.25
  recolour: auto
  jitter: 0.3
model:
  backbone: vit_small_patch14_dinov2.lvd142m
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
  steps: 400
  eval_every: 5
  checkpoint_every: 100
  log_every: 10
