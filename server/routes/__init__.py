"""The HTTP routes, grouped into routers."""
