"""The take's state machine, the intake queue and the encode-and-write pipeline."""
