# The paper's Table 3. Identity loss alone, the head map from the mask, and the streams
# concatenated for training and testing: rows with `head` or `black` need masks at test time.
base:
  model: { head_map: mask, concatenate: true }
  loss: { triplet: 0, part: 0, consistency: 0 }
variants:
  raw: { model: { streams: [raw], test_streams: [raw] } }
  head: { model: { streams: [head], test_streams: [head] } }
  black: { model: { streams: [black], test_streams: [black] } }
  raw+head: { model: { streams: [raw, head], test_streams: [raw, head] } }
  raw+black: { model: { streams: [raw, black], test_streams: [raw, black] } }
  head+black: { model: { streams: [head, black], test_streams: [head, black] } }
  raw+head+black: { model: { streams: [raw, head, black], test_streams: [raw, head, black] } }
published: # cloth-changing Rank-1 and mAP
  raw: { ltcc: [33.8, 15.0], prcc: [46.3, 43.2] }
  head: { ltcc: [34.2, 15.6], prcc: [46.8, 43.4] }
  black: { ltcc: [34.6, 16.1], prcc: [47.3, 44.8] }
  raw+head: { ltcc: [35.3, 16.6], prcc: [47.0, 43.9] }
  raw+black: { ltcc: [35.1, 16.3], prcc: [47.9, 45.4] }
  head+black: { ltcc: [37.4, 17.5], prcc: [48.3, 46.9] }
  raw+head+black: { ltcc: [40.2, 20.5], prcc: [52.6, 51.7] }
