"""Rules that every training row obeys. A network learns them only roughly, so they are found and applied apart."""
