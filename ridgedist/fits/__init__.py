"""Base fits: the unshrunk estimates, whose spectra the rules then shrink."""
