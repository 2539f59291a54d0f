"""An analysis as one HTML page. It holds no script, and asks for nothing from the network."""
