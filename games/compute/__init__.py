"""What games on data share in order to compute: devices and floating point."""
