"""Ahmad and Dey's significance of attributes, computed from counts alone."""
