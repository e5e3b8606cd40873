"""Operators on boxes: anchors, matching, suppression, and pooling over regions."""
