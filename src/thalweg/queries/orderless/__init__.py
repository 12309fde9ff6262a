"""Questions put to an orderless model, which forecasts any cell from any others."""
