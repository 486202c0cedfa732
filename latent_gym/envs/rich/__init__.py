"""Rich-observation MDPs: a few hidden states behind many ids, vectors or images."""
