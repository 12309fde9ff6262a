"""Questions put to a fitted density: marginals, imputations, conditional samples and anomalies."""
