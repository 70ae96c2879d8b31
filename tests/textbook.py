"""Outside truth: what statsmodels makes of a small table with every kind of column."""

import numpy as np
import statsmodels.api as sm

MODEL = {"y": "y", "x": "x", "by": "k"}
SIZES = [5, 9, 40, 700]
LAGS = 6


def panel(seed=5):
    """Shuffled groups whose noise grows with x and drifts over time."""
    random = np.random.default_rng(seed)
    k = np.repeat(np.arange(len(SIZES)), SIZES)
    x = random.normal(2, 3, len(k))
    noise = random.normal(size=len(k) + 1)
    columns = {
        "k": 10 * k,
        "x": x,
        "y": 1 + (k - 1.2) / 4 * x + (noise[1:] + noise[:-1]) * (1 + abs(x)) / 3,
        "w": random.uniform(0.1, 4, len(k)),
        "copies": random.integers(1, 4, len(k)),
        "firm": np.arange(len(k)) % 7 // 2,
        "t": np.arange(len(k)) - 300.5,
    }
    order = random.permutation(len(k))
    return {name: values[order] for name, values in columns.items()}


def groups(data):
    """Each group's columns, in key and time order, with its rows' places in the table."""
    for key in np.unique(data["k"]):
        rows = np.flatnonzero(data["k"] == key)
        rows = rows[np.argsort(data["t"][rows], kind="stable")]
        yield {name: values[rows] for name, values in data.items()} | {"row": rows}


def repeated(data):
    return {name: np.repeat(values, data["copies"]) for name, values in data.items()}


def options(se):
    more = {"cluster": {"cluster": "firm"}, "hac": {"lags": LAGS, "order": "t"}}
    return {"se": se} | more.get(se, {})


def design(x, intercept):
    return np.column_stack([np.ones(len(x)), x]) if intercept else x[:, None]


def regress(group, intercept=True, weights=None, se="classical"):
    kind, settings = {
        "classical": ("nonrobust", None),
        "cluster": ("cluster", {"groups": group["firm"]}),
        "hac": ("HAC", {"maxlags": LAGS, "use_correction": True}),
    }.get(se, (se.upper(), None))
    model = sm.WLS(group["y"], design(group["x"], intercept), group[weights] if weights else 1.0)
    return model.fit(cov_type=kind, cov_kwds=settings, use_t=True)


def statistics(fit, level=0.95):
    found = {
        "n": int(fit.nobs), "r2": fit.rsquared, "adj_r2": fit.rsquared_adj, "sigma": fit.scale**0.5,
        "ss_residual": fit.ssr, "ss_explained": fit.ess, "f": fit.tvalues[-1] ** 2,
        "df": int(getattr(fit, "df_resid_inference", fit.df_resid)),
    }  # fmt: skip
    for name, i in [("slope", -1), ("intercept", 0)][: len(fit.params)]:
        low, high = fit.conf_int(1 - level)[i]
        found |= {name: fit.params[i], f"{name}_se": fit.bse[i], f"{name}_t": fit.tvalues[i]}
        found |= {f"{name}_p": fit.pvalues[i], f"{name}_low": low, f"{name}_high": high}
    return found | ({"slope_intercept_cov": fit.cov_params()[0, 1]} if len(fit.params) > 1 else {})
