"""Reproduces Tables 1 and 2 and Figures 3 to 9 of Kärkkäinen and Heikkola's "Robust MLP"."""
