"""Jobs across TensorFlow releases: check, run, watch, bisect and doctor."""
