# Does SCNet still help a ViT? Lay it over `vit-cpu` or `vit`. It needs masks and outfit labels.
variants:
  single-view: {}
  streams: { model.streams: [raw, head, black], loss.consistency: 0 }
  streams+consistency: { model.streams: [raw, head, black] }
  part-weight-1: { model.streams: [raw, head, black], loss.part: 1 }
  few-black-patches: { model.streams: [raw, head, black], model.black_patches: 0.25 }
  cal: { loss.cal: 1 }
