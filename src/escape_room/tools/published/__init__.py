"""The logs and results that Yujiao Chen published with the paper."""
