"""A network, brain age or an RBM in scikit-learn, on the pooled tables: learning_sklearn.py network|ridge|rbm"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler


def pooled(name):
    return pd.concat(pd.read_csv(file, index_col=0) for file in sorted(Path().glob(f"[ABC]/{name}.csv")))


people = pooled("participants")
x, test = pooled("brain").loc[people.index].to_numpy(), (people["split"] == "test").to_numpy()

if sys.argv[1] == "network":
    from sklearn.metrics import roc_auc_score
    from sklearn.neural_network import MLPClassifier

    ill = (people["diagnosis"] == "patient").to_numpy()
    model = make_pipeline(StandardScaler(), MLPClassifier([64], early_stopping=True)).fit(x[~test], ill[~test])
    people["p"] = model.predict_proba(x)[:, 1]
    people.to_csv("pooled-predictions.csv")
    print(roc_auc_score(ill[test], people["p"][test]))
elif sys.argv[1] == "ridge":
    from sklearn.linear_model import RidgeCV

    # Leaving out one person at a time is the quickest cross-validation that scikit-learn has.
    age, penalties = people["age"].to_numpy(), x.shape[1] * np.logspace(-4, 2, 13)
    ridge = RidgeCV(penalties, scoring="neg_mean_absolute_error", store_cv_results=True)
    predicted = make_pipeline(StandardScaler(), ridge).fit(x[~test], age[~test]).predict(x)
    predicted[~test] = ridge.cv_results_[:, np.argmin(np.abs(penalties - ridge.alpha_))]
    gap = predicted - age
    people["corrected_gap"] = gap - np.polyval(np.polyfit(age[~test], gap[~test], 1), age)
    people.to_csv("pooled-gaps.csv")
    print(np.abs(gap[test]).mean())
else:
    from sklearn.neural_network import BernoulliRBM

    model = make_pipeline(MinMaxScaler(), BernoulliRBM(50, batch_size=64)).fit(x[~test])
    pd.DataFrame(model.transform(x), people.index).to_csv("pooled-units.csv")
