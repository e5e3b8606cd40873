"""The monitors behind `glassnet.debug`."""
