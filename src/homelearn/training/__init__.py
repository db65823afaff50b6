"""The one training loop. It knows methods only through `homelearn.core.method`."""
