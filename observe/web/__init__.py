"""Every page, in a package for each noun. The queries behind them belong to the features."""
