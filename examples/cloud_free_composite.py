"""A cloud-free composite of a stack of satellite images, held in xarray and dask.

The spatial median of each pixel's spectra keeps the bands consistent with one another, and is
not misled by the clouds that the mask missed. The images here are simulated.
"""

import numpy as np
import xarray as xr

import nsopt

rng = np.random.default_rng(0)
dates, size, bands = 30, 64, ["blue", "green", "red", "infrared"]
ground = xr.DataArray(
    rng.uniform(0.05, 0.4, (size, size, len(bands))), {"band": bands}, ("y", "x", "band")
)
noise = xr.DataArray(rng.normal(0, 0.01, (dates, *ground.shape)), dims=("time", *ground.dims))
cloudiness = xr.DataArray(rng.random((dates, size, size)), dims=("time", "y", "x"))
images = (ground + noise).where(cloudiness < 0.6, 0.9)  # clouds are white
images = images.where(cloudiness < 0.7)  # the mask finds three quarters of them
images = images.astype(np.float32).chunk(y=32, x=32)

composite = nsopt.spatial_median(images, dim="time", coordinates="band", nan_policy="omit")

for name, estimate in {"mean": images.mean("time"), "spatial median": composite}.items():
    print(f"Mean error of the {name}: {float(abs(estimate - ground).mean().compute()):.4f}")
