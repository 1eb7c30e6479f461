"""The notebooks' helper, their parameters, and their execution through papermill."""
