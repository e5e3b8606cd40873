"""What `mx.nd` and `mx.sym` share in offering the registry's operators."""
