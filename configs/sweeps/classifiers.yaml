# The paper's Table 5. Its baseline is the raw stream with the identity loss alone.
variants:
  baseline-bnneck: { model: { streams: [raw], classifier: bnneck }, loss: { triplet: 0 } }
  baseline-bgap: { model: { streams: [raw], classifier: bgap }, loss: { triplet: 0 } }
  scnet-bnneck: { model: { classifier: bnneck } }
  scnet-bgap: { model: { classifier: bgap } }
published: # cloth-changing Rank-1 and mAP
  baseline-bnneck: { ltcc: [34.3, 15.7], prcc: [46.9, 43.0] }
  baseline-bgap: { ltcc: [33.8, 15.0], prcc: [46.3, 43.2] }
  scnet-bnneck: { ltcc: [46.3, 24.7], prcc: [60.2, 59.0] }
  scnet-bgap: { ltcc: [47.5, 25.5], prcc: [61.3, 59.9] }
