"""Players of either side, for any game whose moves suit them."""
