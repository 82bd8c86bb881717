"""One module of jobs for each part of the product."""
