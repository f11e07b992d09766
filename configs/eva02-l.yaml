# EVA02-L, 304 million weights, on DeepSpeed. Its patches of 14 give the paper's 24x12 map.
data:
  height: 336
  width: 168
model:
  backbone: eva02_large_patch14_clip_224.merged2b
  checkpointing: true
optimizer:
  backbone_share: 0.03
  schedule: cosine
train:
  epochs: 50
  engine: deepspeed
  zero_stage: 2
