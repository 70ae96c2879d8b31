"""What a second pass over the rows reads and writes: a group's line, and its robust errors.

Both are rows of a float64 matrix, in the units in which x and y are stored.

The error of the fitted value at a distance u from the line's pivot is the hypotenuse of
`MEAN_SIGMA * MEAN_SCALE` and `LEAN * MEAN_SCALE + SLOPE_SIGMA * X_SCALE * u`. In that form no
variance can cancel to below zero. For classical errors both sigmas are SIGMA, and LEAN is 0.
"""

# The pivot is the point of the means, or else the origin: `origin + offset + rest` in x and in y.
# The rest matters only for wide values, so residuals and scores need just one cache line.
X_ORIGIN = 0
X_OFFSET = 1
Y_ORIGIN = 2
Y_OFFSET = 3
SLOPE = 4  # NaN if the group has no line
X_SCALE = 5  # 1 / sqrt(Sxx)
MEAN_SCALE = 6  # 1 / sqrt(total weight); 0 through the origin
SIGMA = 7
X_REST = 8
Y_REST = 9
X_MIN = 10
X_MAX = 11
SLOPE_SIGMA = 12
MEAN_SIGMA = 13
LEAN = 14
CRITICAL = 15  # of Student's t, at the level asked for
WIDTH = 16

# The robust errors, before any correction for degrees of freedom.
ROBUST_SLOPE_SIGMA = 0
ROBUST_MEAN_SIGMA = 1
ROBUST_LEAN = 2
ROBUST_SCORES = 3  # how many were summed: one for each row, cluster or window
ROBUST_WIDTH = 4

# What divides by 1 - leverage is undefined below this.
LEAST_FREEDOM = 1e-10

# A sigma under this share of the root of the explained squares is rounding alone.
ROUNDING_SIGMA = 1e-14
