"""What simulation can tell: how well the stand-ins fit, whether intervals hold, and how many runs to pay for."""
