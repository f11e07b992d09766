# The paper's Table 4, which does not say how its middle rows are built. Here the head map comes
# from the mask where the part loss is off. Without the consistency loss the streams are
# concatenated, also at test time; with it each has its classifier, and the raw one is tested.
variants:
  identity:
    model: { head_map: mask, concatenate: true, test_streams: [raw, head, black] }
    loss: { triplet: 0, part: 0, consistency: 0 }
  triplet:
    model: { head_map: mask, concatenate: true, test_streams: [raw, head, black] }
    loss: { part: 0, consistency: 0 }
  triplet+part:
    model: { concatenate: true, test_streams: [raw, head, black] }
    loss: { consistency: 0 }
  triplet+consistency:
    model: { head_map: mask }
    loss: { part: 0 }
  triplet+part+consistency: {}
published: # cloth-changing Rank-1 and mAP
  identity: { ltcc: [40.2, 20.5], prcc: [52.6, 51.7] }
  triplet: { ltcc: [40.8, 21.2], prcc: [53.3, 52.0] }
  triplet+part: { ltcc: [42.6, 23.2], prcc: [56.7, 54.8] }
  triplet+consistency: { ltcc: [44.9, 24.1], prcc: [58.5, 56.0] }
  triplet+part+consistency: { ltcc: [47.5, 25.5], prcc: [61.3, 59.9] }
