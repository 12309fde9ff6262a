"""Files and frames in and out, with their types."""
