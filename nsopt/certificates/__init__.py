"""The evidence behind `success`, which depends on no solver and on no choice of variables."""
