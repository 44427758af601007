"""The numbers that steer the LASSO search, on both devices."""

DESCENT = 0.25  # a round lowers the penalty to no less than this share of the top score
SHORTCUT = 2.0  # unless that is within this factor of its goal, which it then takes at once
EAGERNESS = 0.3  # a round ends when the scores left are this share as far above the penalty
DOUBT = 1e-6  # the error of a float32 score, relative to its column's and the residual's norms
ROUNDING = 4e-15  # the same in float64
DEPENDENT = 1e-14  # a squared sine below which a column counts as lying in the support's span
COARSE = 1e-11  # the same for float32 data, whose rounding is no direction worth fitting
TOLERANCE = 1e-9  # on the optimality conditions, relative to the penalty
RESIDUAL_TOLERANCE = 1e-7
GAP_TOLERANCE = 1e-5  # relative to the objective
SMALL_PENALTY = 1e-4  # of the largest useful one; below it, each round corrects rounding
NO_PENALTY = 1e-14  # likewise; below it, the penalty drops to zero
FREE_ROUNDS = 60  # later, the residual form changes its penalty only at an exact solution
REFACTOR_EVERY = 3  # failed checks of the solution
MOST_FAILED_CHECKS = 12

KERNEL_RULES = (  # in the order of `Rules` in kernels/lasso.cu
    *(DESCENT, SHORTCUT, EAGERNESS, ROUNDING, DEPENDENT, COARSE, TOLERANCE, RESIDUAL_TOLERANCE),
    *(GAP_TOLERANCE, NO_PENALTY, FREE_ROUNDS, REFACTOR_EVERY, MOST_FAILED_CHECKS),
)
