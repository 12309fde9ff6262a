"""NADE's kernels. With no hidden units and direct weights, the model is FVSBN.

    a_1 = c;  a_{d+1} = a_d + W_d x_d;  h_d = sigmoid(a_d);  logit_d = b_d + V_d . h_d + sum_{j<d} U_jd x_j

h changes only after a 1, so a row with k ones needs (k + 1) H sigmoids, not D H.

A variable of K values is K - 1 linked columns, of which at most one is 1. Each gives the chance of its value if
none before it was taken, so the probabilities of the K values sum to 1.
"""
