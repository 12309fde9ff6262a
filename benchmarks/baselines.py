"""Test negative log-likelihood of the simpler models, fitted without the validation rows, beside published figures."""

from common import REAL_SETS, header, row

import thalweg as tw

# The mixture and FVSBN (Larochelle and Murray 2011).
PUBLISHED = {
    "adult": (20.44, 13.17),
    "connect4": (23.41, 12.39),
    "dna": (98.19, 83.64),
    "mushrooms": (14.46, 10.27),
    "nips": (290.02, 276.88),
    "ocr_letters": (40.56, 39.30),
    "web": (30.16, 29.35),
    "binarized_mnist": (137.64, 97.45),
}


def run(sets=REAL_SETS):
    header("Data", "Independent", "Mixture", "Published", "FVSBN", "Published")
    for name in sets:
        train, valid, test = tw.datasets.load(name)
        models = [tw.IndependentBernoulli(), tw.BernoulliMixture(random_state=0), tw.FVSBN(refit=False, random_state=0)]
        independent, mixture, fvsbn = (-model.fit(train, X_val=valid).score(test) for model in models)
        row(name, *(f"{loss:.2f}" for loss in (independent, mixture, PUBLISHED[name][0], fvsbn, PUBLISHED[name][1])))
