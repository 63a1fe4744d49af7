"""Shortcuts of least squares: the same spectra as drawing rows and then fitting them, sooner."""
