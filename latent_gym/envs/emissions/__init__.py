"""How hidden states show themselves: as ids, vectors or images."""
