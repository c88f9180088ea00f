"""What every other part uses: errors, checks of input, array operations and stored names."""
