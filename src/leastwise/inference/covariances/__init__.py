"""The kinds of standard errors: classical, robust, clustered, jackknife and HAC.

`covariance` has the interface that they share, and `kinds` sets each one up for a fit.
"""
