# CAL (Gu et al., CVPR 2022). It needs outfit labels, and no masks.
# On DeepChange and LaST its authors take a batch of 16 x 4.
batch:
  identities: 8
  instances: 8
model:
  streams: [raw]
  classifier: bnneck
  pooling: max+avg
  embedding: normalised
loss:
  triplet: 0
  smoothing: 0.1
  cal: 1
optimizer:
  weight_decay: 5.0e-4
  warmup: 0
  milestones: [20, 40]
  span: 60
train:
  epochs: 60
