"""What games on data share in order to compute: devices, memory and floating point."""
