"""The figures. Shape, dash or a printed number says all that colour does."""
