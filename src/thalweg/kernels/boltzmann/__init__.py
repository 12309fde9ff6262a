"""Kernels of restricted Boltzmann machines: p(x, h) is proportional to exp(b.x + c.h + x.Wh).

Both layers are made of groups. A group of K states is K - 1 units, of which at most one is on.
"""
