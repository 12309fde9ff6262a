"""NADE in JAX and PyTorch, written to be as fast as those libraries allow on a CPU."""

import jax
import jax.numpy as jnp
import torch


def _forward(parameters, x):
    """Logits (D, rows) and the last activations, by a scan over the columns of x (D, rows)."""
    W, V, b, c = parameters

    def column(a, inputs):
        W_d, V_d, x_d = inputs
        return a + x_d[:, None] * W_d, jax.nn.sigmoid(a) @ V_d

    last, z = jax.lax.scan(column, jnp.broadcast_to(c, (x.shape[1], len(c))), (W, V, x))
    return z + b[:, None], last


def _losses(z, x):
    return (jax.nn.softplus(z) - x * z).sum(axis=0)


@jax.jit
def jax_log_prob(parameters, x):
    return -_losses(_forward(parameters, x)[0], x)


@jax.jit
def jax_loss_and_grad(parameters, x):
    """Sums over rows. The hand-derived reverse scan: subtract W going backwards, store no activations."""
    W, V, _, _ = parameters
    z, last = _forward(parameters, x)
    e = jax.nn.sigmoid(z) - x

    def column(carry, inputs):
        a, da = carry
        W_d, V_d, x_d, e_d = inputs
        a = a - x_d[:, None] * W_d
        h = jax.nn.sigmoid(a)
        return (a, da + e_d[:, None] * V_d * h * (1 - h)), (x_d @ da, e_d @ h)

    (_, da), (dW, dV) = jax.lax.scan(column, (last, jnp.zeros_like(last)), (W, V, x, e), reverse=True)
    return _losses(z, x).sum(), (dW, dV, e.sum(axis=1), da.sum(axis=0))


@jax.jit(static_argnums=2)
def jax_sample(parameters, key, n_rows):
    W, V, b, c = parameters

    def column(a, inputs):
        W_d, V_d, b_d, u_d = inputs
        x_d = u_d < jax.nn.sigmoid(b_d + jax.nn.sigmoid(a) @ V_d)
        return a + x_d[:, None] * W_d, x_d

    uniform = jax.random.uniform(key, (len(b), n_rows))
    return jax.lax.scan(column, jnp.broadcast_to(c, (n_rows, len(c))), (W, V, b, uniform))[1]


@torch.no_grad()
def torch_loss_and_grad(parameters, x):
    """The same reverse pass as a loop over columns, in place."""
    W, V, b, c = parameters
    a = c.repeat(x.shape[1], 1)
    h, da, z = torch.empty_like(a), torch.zeros_like(a), torch.empty_like(x)
    for d in range(len(x)):
        torch.mv(torch.sigmoid(a, out=h), V[d], out=z[d])
        a.addr_(x[d], W[d])
    z += b[:, None]
    e = torch.sigmoid(z) - x
    dW, dV = torch.empty_like(W), torch.empty_like(V)
    for d in reversed(range(len(x))):
        a.addr_(x[d], W[d], alpha=-1)
        torch.sigmoid(a, out=h)
        torch.mv(da.T, x[d], out=dW[d])
        torch.mv(h.T, e[d], out=dV[d])
        da.addcmul_(h.addcmul_(h, h, value=-1).mul_(V[d]), e[d][:, None])
    loss = (torch.nn.functional.softplus(z) - x * z).sum()
    return loss, (dW, dV, e.sum(dim=1), da.sum(dim=0))
