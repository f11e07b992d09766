# After the paper's Figure 4: each loss weight in turn, with the other at 0.01.
base:
  loss: { part: 0.01, consistency: 0.01 }
variants:
  part=0.001: { loss.part: 0.001 }
  part=0.1: { loss.part: 0.1 }
  part=1: { loss.part: 1 }
  both=0.01: {}
  consistency=0.001: { loss.consistency: 0.001 }
  consistency=0.1: { loss.consistency: 0.1 }
  consistency=1: { loss.consistency: 1 }
published: # cloth-changing Rank-1 and mAP
  both=0.01: { ltcc: [47.5, 25.5] }
