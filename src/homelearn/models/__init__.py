"""The encoder, its backbones, and the small networks that methods put on it."""
