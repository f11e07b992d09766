# EVA02-CLIP-L, 304 million weights, on DeepSpeed, with the plain baseline of DIFFER (Liang and
# Rawat, CVPR 2025). Its batch is that of LTCC.
data:
  height: 224
  width: 224
batch:
  identities: 4
  instances: 2
model:
  backbone: eva02_large_patch14_clip_224.merged2b
  streams: [raw]
  pooling: token
  classifier: linear
  classifier_bias: false
  classifier_std: 0.001
  checkpointing: true
loss:
  soft_margin: true
optimizer:
  name: momentum
  lr: 2.0e-6
  backbone_share: 1
  weight_decay: 0.05
  schedule: cosine
  floor: 0.1
  warmup: 20
  span: 60
train:
  epochs: 60
  engine: deepspeed
  zero_stage: 2
