"""What a match did: converged, cycled, oscillated, diverged or none of these."""
