"""Offline players beyond the core: stand-ins fitted to real models, and the loading of users' classes."""
