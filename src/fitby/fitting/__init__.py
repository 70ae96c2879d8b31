"""The stages of a fit, which `pipeline` and the clusters put together."""
