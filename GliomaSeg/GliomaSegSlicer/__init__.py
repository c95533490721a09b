"""The Slicer side of GliomaSeg. Only `widgets` and `dependencies` need the application; the rest needs only MRML."""
