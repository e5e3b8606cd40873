"""The operators on plain tensors: arithmetic, shapes, indexing, linear algebra and updates."""
