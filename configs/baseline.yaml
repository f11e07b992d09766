# The raw stream alone, with the identity and triplet losses. Needs no masks.
model:
  streams: [raw]
