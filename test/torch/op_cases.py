"""Lines of PyTorch, by family. Each line is compared with eager PyTorch, in value and in gradient.

With a batch of B, a line sees these, and `w(*shape)` gives it a new parameter:

    x, y   floats [B, 4, 5]         img    floats [B, 4, 7, 6]       n, k  ints [B, 4, 5], -9..9
    p      in (0, 1) [B, 4, 5]      vol    floats [B, 2, 4, 5, 4]    i     ints [B, 4, 5], 0..3
    m      bools [B, 4, 5]          seq    floats [B, 2, 23]         c     ints [B], 0..3
"""


def each(template, names):
    return "\n".join(template.replace("@", name) for name in names.split())


FAMILIES = {
    "arithmetic": f"""
        {each("x.@()", "neg negative abs absolute sign sgn square reciprocal positive")}
        {each("(3 * x).@() * y", "floor ceil round trunc fix frac")}
        {each("x.@(y)", "add sub subtract mul multiply div divide true_divide copysign")}
        {each("x.@(y)", "maximum minimum fmax fmin max min clamp_min clamp_max")}
        {each("(5 * x).@(p + 1), n.@(3), n.@(-4)", "fmod remainder")}
        ((5 * x) // p).detach(), n // 3, n.floor_divide(-4), n / 4
        x.div(p, rounding_mode="trunc"), n.div(-4, rounding_mode="trunc")
        x.div(0.3, rounding_mode="floor"), n.div(4, rounding_mode="floor")
        x.add(y, alpha=2), x.sub(3, alpha=0.5), 2 - x, torch.rsub(x, y, alpha=3), m + m, m * 2.5
        x.addcmul(y, p, value=0.3), x.addcdiv(y, p), x.lerp(y, 0.2), x.lerp(y, p)
        x**2, x**3, p**-1, p**0.5, p**1.7, p**y, 2**x, n**2, n**i, 2**i
        x.clamp(-0.5, 0.5), x.clip(max=0.1), x.clamp(y, y + 1), n.clamp(min=0), x.round(decimals=1)
        x.detach().heaviside(y.detach()), x.masked_fill(m, torch.nan).nan_to_num(2.0)
        x.masked_fill(m, torch.inf).nan_to_num(posinf=3.0), x.masked_fill(m, -torch.inf).exp()
        x.clone().add_(y).mul_(2).sub_(1).div_(p).clamp_(-3, 3).neg_().abs_().pow_(2)
        n.to(torch.uint8) + 250, ~i.to(torch.uint8), n.int() * 3, (3 * x).long(), x.double() * y
    """,
    "transcendental": f"""
        {each("x.@()", "exp expm1 exp2 sin cos tanh erf atan arctan sinh cosh asinh arcsinh sinc")}
        {each("p.@()", "log log2 log10 log1p sqrt rsqrt tan asin arcsin acos arccos logit")}
        {each("p.@()", "atanh arctanh erfinv deg2rad rad2deg")}
        {each("(p + 1).@()", "acosh arccosh")}
        {each("x.@(y)", "atan2 arctan2 hypot logaddexp logaddexp2")}
        {each("(4 * p).@(), (p * 0.8 - 1.9).@()", "lgamma digamma")}
        {each("torch.special.@(p)", "erf erfc erfinv gammaln expm1 exp2 log1p logit sinc")}
        {each("torch.special.@(p)", "digamma psi entr ndtr")}
        {each("torch.special.@(x * m, p)", "xlogy xlog1py")}
        (2 * x).erfc().log(), x.xlogy(p), p.logit(0.2), p.float_power(y), x.ldexp(i.to(x.dtype))
        (2**(i + 10)).to(x.dtype).log2().floor(), (10**i).to(x.dtype).log10().ceil(), i.exp()
    """,
    "logic": f"""
        {each("n.@(k), x.@(0.1)", "eq ne lt le gt ge")}
        {each("n.@(k)", "not_equal less less_equal greater greater_equal")}
        {each("n.bitwise_@(k), m.bitwise_@(x > 0), n.logical_@(m)", "and or xor")}
        {each("(x.detach() / n * i).@()", "isnan isinf isposinf isneginf isfinite")}
        n.bitwise_left_shift(i), n.bitwise_right_shift(2)
        ~m, ~n, n.logical_not(), n & 3, m | (n > 0), m ^ (n > 0), n << 2, n >> i, x.signbit()
        m = m.clone(); m &= n > 0; m |= k > 3; m ^= x > 0; n = n.clone(); n <<= 1; m, n
        torch.where(m, x, y), torch.where(m, 1.0, y), torch.where(m, x, 0), torch.where(m, 1, 2)
        x.masked_fill(m[:, :1], -2), x.masked_fill(m, w()), n.masked_fill(m, 7)
        x.tril(), x.triu(1), m.tril(-1), x.isclose(y, atol=0.5), torch.isin(n, torch.arange(3))
    """,
    "views": f"""
        x.view(-1, 20), x.reshape(-1, 2, 10), x.flatten(1), x.unflatten(1, (2, -1)), x.ravel()
        x.view_as(y), x.mT.reshape_as(y), x.mT.contiguous(), x.mH, x.adjoint(), x[:, 0].T
        x.permute(2, 0, 1), x.transpose(0, 2), x[:, 0].t(), x.swapaxes(1, 2), x.swapdims(-1, 1)
        x.movedim(1, 2), img.moveaxis((1, 2), (3, 1)), x[:, 0].H, aten._unsafe_view(x, [-1, 10, 2])
        x[:, None], x[:, :1].squeeze(1), x[:, :1, :1].squeeze((1, 2)), x[:, :1].squeeze()
        x[:, :1].expand(-1, 3, -1), w(5).expand_as(x), w(4, 1).broadcast_to(x.shape)
        x[:, 1:3], x[..., ::2], x[:, -3:-1, 1::3], x[:, -1], x.narrow(2, -3, 2), x[:, 2:99]
        x.split(2, 2), x.split([1, 3], 1), x.chunk(2, 2), x.unbind(1), x.split([0, 4], 1)[1]
        x.tensor_split(3, 2), x.tensor_split([1, 3], 2), x.hsplit(2), x.dsplit([2])
        w(4, 2).vsplit(2), x.unsafe_split(2, 1), x.unsafe_chunk(2, 1)
        x.unsafe_split_with_sizes([3, 1], 1), aten.alias(x), aten.permute_copy(x, [0, 2, 1])
        torch.atleast_1d(w()), torch.atleast_2d(w(3)), torch.atleast_3d(x[:, 0])
        x.diagonal(0, 1, 2), x.diagonal(2, 1, 2), torch.linalg.diagonal(x, offset=-1)
        x.unfold(2, 3, 1), x.unfold(1, 2, 2), x.as_strided((x.size(0), 3, 4), (20, 5, 2), 1)
        x.mT.as_strided((x.size(0), 2, 2), (x.stride(0), 1, 5))
        x.to(y), x.type_as(y), n.to(x), x.to("cpu", x.dtype), x.detach() * y, x.view(x.dtype)
        {each("aten.@(x)", "conj real resolve_conj resolve_neg")}
        torch.cat([x[:, :0], x, x.new_zeros(0)], 1), x[:, 4:].new_ones(3)
    """,
    "writes": """
        z = x.clone(); z[:, 1:3] = y[:, :2]; z[:, 0] = 2; z[..., ::2] *= 3; z
        z = x.clone(); early = z[:, 1]; z.mT[:, 2:].mul_(2); z.flatten(1)[:, 3:9] += 1; early, z
        z = n.clone(); a, b = z.chunk(2, 1); a.mul_(k[:, :2]); b.zero_(); z
        z = x.clone(); z.diagonal(0, 1, 2).fill_(1); z.unsqueeze(1).expand(-1, 1, -1, -1).sin_(); z
        z = x.clone(); copied = z.mT.reshape(-1, 20); copied.zero_(); z, copied
        z = x.clone(); z.mT.contiguous().zero_(); z.reshape(-1, 20)[:, :3] = 0; z
        z = x.clone(); z.to(x.dtype, copy=True).zero_(); z.detach()[:, 0] = 5; z * y
        z = x.clone(); z.unsqueeze_(1); z.transpose_(1, 2); z.add_(1); z.squeeze_(2); z
        z = x.clone(); z[m] = 0.5; z[:, w(4) > 0] = 1; z[m[..., 0]] = w(5); z
        z = x.new_zeros(x.shape); z.copy_(w(5)); z[:, :, 1] = n[..., 0]; z.fill_(w()) + z
        z = x.clone(); z[m[..., 0].to(torch.uint8)] = w(5); z
        z = w(3, 3).clone(); z.fill_diagonal_(2); z
        z = torch.empty_like(x); torch.add(x.detach(), 1, out=z); z * y
        z = torch.ones_like(m, dtype=torch.uint8); z[:, 1:] = 0; z[:, :, 2] = 3; z
    """,
    "creation": """
        torch.zeros(2, 3) + w(3), torch.ones(x.size(0), 3), torch.full((2,), 1.5), torch.eye(3, 4)
        torch.zeros_like(x), torch.ones_like(n), torch.full_like(x, 2), torch.eye(2)
        x.new_zeros(3), n.new_ones(x.size(0), 2), x.new_full((2,), 3), torch.scalar_tensor(2.0)
        torch.empty(3).zero_(), x.new_empty(2).fill_(1), torch.empty_strided((2, 3), (1, 2)).zero_()
        x.new_empty_strided((2,), (1,)).zero_(), torch.empty_permuted((2, 3), (1, 0)).zero_()
        torch.arange(x.size(0)), torch.arange(2, 9, 3), torch.arange(1, 0, -0.25), torch.arange(3.0)
        torch.linspace(-1, 2, 7), torch.linspace(3, 4, 1), torch.logspace(0, 1, 4, base=3)
        torch.tril_indices(3, 4), torch.triu_indices(3, 4, 1), torch.hann_window(6)
        torch.tensor([1.0, 2.5]) * w(2), aten._to_copy(x, dtype=torch.int32)
    """,
    "sizes": """
        b = x.size(0); x * (b + 1) / (b * 2 - 3), x + b / 2, x + (b + 1) // 2, x + b % 3, x + (-b)
        b = x.size(0); x * b**2, x * torch.sym_sqrt(b), x * torch.sym_int(b / 2), x / x.numel()
        b = x.size(0); x * torch.sym_max(b, 3), x * torch.sym_min(b, 3)
        x * w().item(), x[:, w(4).argmax()], x * aten._local_scalar_dense(w())
        v = w(9).argmax().item(); x * torch.sym_ite((v < 3) | (v >= 6) & (v <= 8) & (v != 7), v, -v)
        v = w(9).argmax().item(); torch.sym_ite(torch.sym_not(v > 3) | (v == 5), v, -v) * x
        b = x.size(0); x * (b >> 1), x * x.transpose(0, 1).contiguous().stride(0)
        torch._assert_async((p > 0).all(), "not positive"); x
    """,
    "shapes": """
        torch.cat([x, y], 1), torch.concat([x, n], -1), torch.concatenate([x, y], 2)
        torch.stack([x, y], 2), torch.hstack([x, y]), torch.dstack([x, y])
        torch.vstack([w(3), w(2, 3)]), torch.column_stack([x[:, 0, 0], y[:, 0]])
        torch.broadcast_tensors(x, w(5)), torch.cartesian_prod(w(2), w(3))
        torch.meshgrid(w(2), w(3), indexing="ij"), torch.meshgrid(w(2), w(3), w(4), indexing="xy")
        x.flip(1, 2), x.fliplr(), w(3, 2).flipud(), x.rot90(1, (1, 2)), x.rot90(-1, (1, 2))
        x.roll(2, 2), x.roll((-1, 7), (1, 2)), w(2, 3).roll(2)
        x.repeat(1, 2, 3), w(2).repeat(x.size(0), 2), x.tile(2), x.repeat_interleave(2, 1)
        w(2, 2).repeat_interleave(2), x.repeat_interleave(torch.arange(4), 1, output_size=6)
        torch.repeat_interleave(torch.arange(4), output_size=6)
        x.diag_embed(), x.diag_embed(-1, 1, 3), w(3).diag(1), w(3, 4).diag()
        aten.pad_sequence([w(2, 3), w(4, 3)], True, 1.0), F.native_channel_shuffle(n, 2)
        x.diff(), x.diff(2, 1, prepend=y[:, :1]), m.diff()
        F.pixel_shuffle(img, 2), F.pixel_unshuffle(img[:, :, 1:], 3), F.channel_shuffle(img, 2)
    """,
    "padding": f"""
        F.pad(img, (2, 1, 0, 3), 'constant'), F.pad(x, (-1, 2), 'constant')
        F.pad(img, (2, 1, 0, 3), 'reflect'), F.pad(x, (-1, 2), 'reflect')
        F.pad(img, (2, 1, 0, 3), 'replicate'), F.pad(x, (-1, 2), 'replicate')
        F.pad(img, (2, 1, 0, 3), "circular"), F.pad(x, (1, 0, -1, 2), value=1.5)
        F.pad(m, (1, 1), value=True), F.pad(n, (0, 1), value=-100), aten.constant_pad_nd(x, [1, 2])
        {each("aten.@_pad1d(x, [1, 2]), aten.@_pad2d(img, [1, 2, 0, 1])", "reflection replication")}
        {each("aten.@_pad3d(vol, [1, 2, 0, 1, 2, 0])", "reflection replication")}
    """,
    "indexing": """
        F.embedding(i, w(4, 3)), F.embedding(i, w(4, 3), padding_idx=1), F.one_hot(i, 6)
        x[:, [3, 0, -1]], x[:, [[0], [2]], [1, 4, 4]], img[:, [0, 1], :, [2, 3]], w(10, 2)[n]
        rows = torch.arange(x.size(0)); x[rows, c], x[rows, :, c], x[rows[:, None], i[:, 0], 1]
        rows = torch.arange(x.size(0)); x.transpose(0, 1)[c, rows], x[rows], x[rows, [1], c]
        x.index_select(2, torch.tensor([4, 0, 0])), w(3, 4).take(n), aten._unsafe_index(w(4), [i])
        x.gather(1, i), x.gather(2, i[:, :2, :3]), x.take_along_dim(i[:, :, :1], 1)
        order = y.argsort(2)[..., :3]; x.scatter(2, order, y[..., :3])
        order = y.argsort(2)[..., :3]; x.scatter(1, i[:, :, :4], 2.0)
        x.scatter_add(1, i, y), torch.zeros_like(m).scatter(1, i[:, :2], True), n.scatter(2, i, 7)
        n.scatter_add(1, i[:, :3, :2], k)
        x.detach().scatter(1, i, 2.0, reduce="add"), x.scatter_reduce(1, i, y, "sum")
        x.scatter_reduce(1, i, y, "mean"), x.scatter_reduce(1, i, y, "mean", include_self=False)
        x.scatter_reduce(1, i, y, "amax"), x.scatter_reduce(2, i, y, "amin", include_self=False)
        x.scatter_reduce(1, i[..., :3], y[..., :3], "prod"), n.scatter_reduce(1, i, k, "amin")
        at = torch.tensor([3, 1, 3, 0]); x.index_add(1, at, y, alpha=2), x.index_fill(2, at, 1.5)
        at = torch.tensor([3, 1, 2, 0]); x.index_copy(1, at, y)
        at = torch.tensor([3, 1, 2, 0]); x.index_reduce(1, at // 2, y, "amax")
        z = x.clone(); z[torch.arange(x.size(0)), c] = y[:, 0]; z[:, [0, 2], [1, 3]] = w(2); z
        aten._unsafe_index_put(x, [None, torch.tensor([1, 1])], y[:, :2], True)
        x.slice_scatter(y[:, :2], 1, 1, 4, 2), x.select_scatter(y[..., 0], 2, -1)
        x.diagonal_scatter(y[:, 0, :4], 1, 1, 2), x.diagonal_scatter(y[:, 0, :3], -1, 1, 2)
    """,
    "reductions": f"""
        {each("x.@(), x.@(1), x.@((1, 2), keepdim=True)", "sum mean amax amin nansum nanmean")}
        {each("x.@(), x.@(1), x.@(-1, keepdim=True)", "max min argmax argmin")}
        {each("x.@(), x.@(False), x.@(1), x.@((0, 2), correction=0)", "var std")}
        {each("torch.@(x, 2), torch.@(x, 1, False, True)", "var_mean std_mean")}
        {each("m.@(), m.@(1), m.@((1, 2), keepdim=True), aten._is_@_true(m)", "any all")}
        (p + 0.5).prod(), x.prod(1), (x * m).prod(2, keepdim=True), m.sum(1), n.int().sum(2)
        x.logsumexp(1), torch.special.logsumexp(x, (1, 2)), n.count_nonzero(1), w(3, 4).trace()
        x.detach().aminmax(dim=1), (x * 0 + i).max(1).values, n.sum(1, dtype=x.dtype)
        {each("torch.linalg.vector_norm(x * m, @, 2)", "0 1 2 3 torch.inf")}
        x.norm(), x.norm(1, 1), aten.norm(x, 3, [1], True), aten.frobenius_norm(x, [1, 2])
        torch.linalg.norm(x, dim=1), torch.linalg.norm(x, 1, (1, 2)), torch.linalg.matrix_norm(x)
        torch.linalg.matrix_norm(x, -torch.inf), w(4, 3).renorm(2, 0, 1.0), F.normalize(x, dim=2)
        x.detach().histc(5, -1, 1), x.detach().histc(4)
    """,
    "sorting": """
        x.sort(), x.sort(1, descending=True), i.sort(dim=2, stable=True), w(4, 3).msort()
        x.argsort(1), i.argsort(dim=1, descending=True, stable=True)
        x.topk(2), x.topk(3, 1, largest=False), x.kthvalue(2, 1), x.median(2), w(7).median()
        torch.bucketize(n, torch.tensor([-3, 0, 4]))
        torch.bucketize(n, torch.arange(3), right=True)
        torch.searchsorted(x.detach().sort().values, y.detach())
        x.quantile(0.3, 2), x.quantile(torch.tensor([0.1, 0.6]).to(x), 1, True)
        w(2, 3).quantile(0.5)
        x.cumsum(1), m.cumsum(-1), x.cumprod(2)
        x.logcumsumexp(2), (x * 0 + i).cummax(2), x.cummin(1)
    """,
    "products": """
        x @ w(5, 3), x @ y.mT, w(3, 4) @ x, x @ w(5), img @ w(4, 6, 2), torch.linalg.matmul(x, w(5))
        x[:, 0].mm(w(5, 2)), x.bmm(y.mT), x[:, 0].mv(w(5))
        w(3).dot(w(3)), w(3).vdot(w(3)), n @ k.mT
        torch.addmm(w(2), x[:, 0], w(5, 2), beta=2, alpha=3), torch.addmv(w(), x[:, 0], w(5))
        torch.baddbmm(w(4), x, y.mT, beta=0), torch.addbmm(w(4, 4), x, y.mT)
        torch.addr(w(2, 3), w(2), w(3)), x[:, 0, 0].outer(w(3)), x.inner(w(3, 5))
        F.linear(x, w(3, 5), w(3)), F.linear(x, w(5)), F.bilinear(x, y, w(2, 5, 5), w(2))
        torch.tensordot(img, w(6, 4, 2), ([1, 3], [1, 0])), torch.linalg.vecdot(x, y)
        torch.linalg.cross(x[..., :3], y[..., :3]), x[:, :3].cross(y[:, :3], 1), w(2, 3).kron(w(2))
        torch.linalg.solve_triangular(p[..., :4] + 1, x, upper=True)
        torch.linalg.solve_triangular(w(5, 5), x, upper=False, left=False, unitriangular=True)
        torch.einsum("bij,bkj->bik", x, y), torch.einsum("...ij, jk", x, w(5, 2))
        torch.einsum("bij,bij->b", x, y), torch.einsum("bi,bj->bji", x[..., 0], y[:, 0])
        torch.einsum("bii->bi", x[..., :4]), torch.einsum("b...->b", img)
        torch.einsum("ba", w(2, 3))
        torch.einsum("bij,jk,bik,c->bkc", x, w(5, 3), y[:, :1, :3], w(2))
        torch.einsum("...i,...i->...", x[:, :1], w(4, 5))
    """,
    "attention": """
        F.scaled_dot_product_attention(img, img.cos(), img.sin(), scale=0.3)
        F.scaled_dot_product_attention(img[:, :, :5], img.cos(), img.sin(), is_causal=True)
        F.scaled_dot_product_attention(x, y, p, m[..., :4]), aten._safe_softmax(x.where(m, -inf), 1)
        F.scaled_dot_product_attention(x, y, p, w(4, 4))
        F.scaled_dot_product_attention(img, img[:, :2].cos(), img[:, 2:], enable_gqa=True)
    """,
    "activations": f"""
        {each("F.@(3 * x)", "relu relu6 hardsigmoid hardswish hardtanh leaky_relu elu celu selu")}
        {each("F.@(3 * x)", "silu mish softplus logsigmoid hardshrink softshrink gelu rrelu")}
        {each("F.@(x * 0 + n)", "relu relu6 hardtanh leaky_relu elu logsigmoid")}
        F.gelu(x, approximate="tanh"), F.threshold(x, 0.2, 3), F.softplus(40 * x, 2, 10)
        F.elu(100 * x, 0.5), F.celu(x, 2), F.prelu(x, w(4)), F.prelu(x, w(1)), F.glu(x, 1)
        x.sigmoid(), torch.special.expit(x), F.softsign(x), F.tanhshrink(x), F.softmin(x, 1)
        {each("x.@(1), torch.special.@(x, 2), aten._@(x, -1, False)", "softmax log_softmax")}
    """,
    "norms": """
        F.layer_norm(x, [5], w(5), w(5)), F.layer_norm(x, [4, 5]), F.rms_norm(x, [5], w(5))
        aten.native_layer_norm(x, [5], w(5), None, 0.1)[0], F.local_response_norm(img, 3)
        F.group_norm(img, 2, w(4), w(4)), F.instance_norm(img, weight=w(4), bias=w(4))
        aten.native_group_norm(x, None, None, x.size(0), 4, 5, 2, 0.1)[0]
        F.batch_norm(img, None, None, w(4), w(4), True)
        F.batch_norm(x[:, 0], None, None, None, None, True)
        F.batch_norm(x, w(4).detach(), w(4).detach().exp(), w(4), w(4))
        aten.native_batch_norm(x, w(4), w(4), None, None, True, 0.1, 0.1)[0]
        aten._native_batch_norm_legit(x, w(4), w(4), True, 0.1, 0.1)[0]
        torch._weight_norm(w(3, 4, 2), w(3, 1, 1), 0), torch._weight_norm(w(3, 4), w(), -1)
    """,
    "losses": f"""
        {each("F.@_loss(x, y), F.@_loss(x, y, reduction='none')", "mse l1 smooth_l1 huber")}
        F.smooth_l1_loss(x, y, beta=0.3, reduction="sum"), F.huber_loss(x, y, delta=2.0)
        F.cross_entropy(x, i[:, 0], w(4).detach().exp(), ignore_index=2, label_smoothing=0.1)
        F.cross_entropy(x[..., 0], c, reduction="none"), F.cross_entropy(x, p.softmax(1))
        F.nll_loss(x, i[:, 0], ignore_index=1), aten.nll_loss(x[..., 0], c)
        aten.nll_loss2d(x[..., None], i[:, 0, :, None], None, 2)
        F.binary_cross_entropy(p, y.sigmoid(), w(5).detach()), F.soft_margin_loss(x, m * 2 - 1)
        F.binary_cross_entropy_with_logits(30 * x, p, pos_weight=w(5).detach().exp())
        F.kl_div(x, (p * m).detach(), reduction="batchmean")
        F.kl_div(x, y, None, None, "sum", True)
        F.poisson_nll_loss(x, 3 * p, full=True), F.poisson_nll_loss(p, i, log_input=False)
        F.hinge_embedding_loss(x, m * 2 - 1), F.margin_ranking_loss(x, y, m * 2 - 1, 0.2)
        F.multi_margin_loss(x[..., 0], c, 2, 0.5, w(4).detach())
        F.multilabel_soft_margin_loss(x, p)
        F.cosine_embedding_loss(x[:, 0], y[:, 0], c % 2 * 2 - 1, -0.2)
        F.triplet_margin_loss(x[:, 0], y[:, 0], p[:, 0], swap=True), F.cosine_similarity(x, w(5), 2)
        F.pairwise_distance(x, y, 1), x.dist(y)
        torch.cdist(x, y), aten._cdist_forward(x, y, 3.0, None)
        F.multilabel_margin_loss(x[:, 0], i[:, 0] - 1)
        F.pdist(w(4, 3)), aten._pdist_forward(w(3, 2), 1.0)
    """,
    "convolution": """
        F.conv1d(seq, w(3, 2, 4), w(3), 3, 2), F.conv1d(seq, w(4, 1, 4), padding="same", groups=2)
        F.conv2d(img, w(6, 2, 3, 2), w(6), (2, 1), (1, 2), (1, 2), 2)
        F.conv2d(w(2, 4, 4), w(3, 2, 2, 2))
        F.conv2d(img, w(4, 1, 3, 3), padding=1, groups=4)
        F.conv2d(img, w(2, 4, 1, 1), padding="valid")
        F.conv3d(vol, w(3, 2, 2, 3, 2), w(3), 2, 1)
        F.conv_transpose3d(vol, w(2, 1, 2, 2, 2), None, 2)
        F.conv_transpose1d(seq, w(2, 3, 4), w(3), 3, 1, 2)
        F.conv_transpose2d(img, w(4, 3, 3, 2), w(6), (2, 1), (1, 0), (1, 0), 2, (1, 2))
        aten.convolution(x, w(4, 2, 3), None, [2], [1], [1], True, [1], 1)
        F.unfold(img, (3, 2), (1, 2), 1, 2), F.fold(img.flatten(1, 2), (5, 4), 2, 1, (0, 1), 2)
    """,
    "pooling": """
        F.max_pool2d(img, 2), F.max_pool2d(img, 3, 2, 1), F.max_pool2d(img, (2, 3), 2, 0, 2, True)
        F.max_pool2d((img * 2).round() + img - img.detach(), 3, 1, return_indices=True)
        F.max_pool1d(seq, 3), F.max_pool1d(seq, 10, 4, 2, return_indices=True)
        F.max_pool1d(seq, 23)
        F.max_pool3d(vol, 2), F.max_pool3d(vol, 3, 2, 1, ceil_mode=True, return_indices=True)
        F.avg_pool2d(img, 2), F.avg_pool2d(img, 3, 2, 1), F.avg_pool2d(img, 3, 2, 1, True, False)
        F.avg_pool2d(img, 3, 3, 1, True), F.avg_pool2d(img, 2, divisor_override=3)
        F.avg_pool1d(seq, 11), F.avg_pool1d(seq, 9, 2, 4)
        F.avg_pool3d(vol, 2, 1), F.lp_pool1d(p, 2, 2)
        F.adaptive_avg_pool2d(img, 1), F.adaptive_avg_pool2d(img, 3), F.adaptive_avg_pool1d(x, 8)
        F.adaptive_avg_pool3d(vol, (2, 3, None)), F.adaptive_max_pool3d(vol, 2)
        F.adaptive_max_pool2d(img, (4, 3), True), F.adaptive_max_pool1d(seq, 1)
        F.max_unpool2d(*F.max_pool2d(img, 2, return_indices=True), 2)
        F.max_unpool3d(*F.max_pool3d(vol[:, :, :, 1:], 2, return_indices=True), 2)
    """,
    "resampling": f"""
        {each("F.interpolate(img, (9, 4), mode='@')", "nearest nearest-exact")}
        {each("F.interpolate(img, (9, 4), mode='@')", "bilinear bicubic area")}
        {each("F.interpolate(img, None, (2, 1.7), '@')", "nearest nearest-exact bilinear bicubic")}
        {each("F.interpolate(img, (1, 11), None, '@', True)", "bilinear bicubic")}
        {each("F.interpolate(img, (3, 8), mode='@', antialias=True)", "bilinear bicubic")}
        {each("F.interpolate(seq, 10, mode='@')", "nearest nearest-exact linear")}
        {each("F.interpolate(vol, None, 1.5, '@')", "nearest nearest-exact trilinear")}
        aten.upsample_bilinear2d(img, [9, 9], False)
        aten.upsample_nearest2d(img, [21, 8], 3.0, 1.4)
    """,
    "grids": f"""
        F.grid_sample(img, vol.movedim(1, -1)[:, 0], 'bilinear', 'zeros', False)
        F.grid_sample(img, vol.movedim(1, -1)[:, 0], 'bilinear', 'border', False)
        F.grid_sample(img, vol.movedim(1, -1)[:, 0], 'bilinear', 'reflection', True)
        F.grid_sample(img, vol.movedim(1, -1)[:, 0], 'nearest', 'reflection', True)
        aten.grid_sampler_2d(img, vol.movedim(1, -1)[:, 0], 2, 2, False)
        aten.grid_sampler_3d(vol, img[:, :, :, None, :3], 0, 0, True)
        {each("F.affine_grid(x[:, :2, :3], (x.size(0), 1, 3, 4), @)", "True False")}
    """,
    "recurrent": f"""
        torch.lstm_cell(x[:, 0], [y[:, 0, :2], y[:, 1, :2]], w(8, 5), w(8, 2), w(8), w(8))
        torch.gru_cell(x[:, 0], y[:, 0, :2], w(6, 5), w(6, 2), w(6), w(6))
        {each("torch.rnn_@_cell(x[:, 0], y[:, 0, :2], w(2, 5), w(2, 2))", "tanh relu")}
    """,
    "complex": """
        z = torch.view_as_complex(img.unflatten(-1, (3, 2))); z * torch.polar(w(3).exp(), w(3))
        z = torch.complex(x, y); z.real, z.imag, z.abs(), z.angle(), z.exp(), -z, z.conj() * 2j
        z = torch.complex(x, y); z + 1, z - p, z / (z + 3), 2 * z, z @ z.transpose(1, 2), z.sum(1)
        z = torch.complex(x, y); z[:, 1:, 2], z[:, None].expand(-1, 2, -1, -1), z[:, :1].squeeze(1)
        z = torch.complex(x, y); z.view(z.size(0), -1), z.permute(0, 2, 1).reshape(-1, 20)
        z = torch.complex(x, y); z.flatten(1), torch.cat([z, z], -1), z[:, [0, 3]], z.detach() * p
        z = torch.complex(x, y); aten.alias(z), torch.einsum("bij,bkj->bik", z, z), z.clone()
        z = torch.zeros(x.shape, dtype=torch.cfloat); z[:, :2] = x[:, 2:] * 1j; z.real[:, 3] = 1; z
        x.to(torch.cfloat).transpose(1, 2).contiguous(), x * torch.tensor([1 + 2j])
    """,
    "transforms": f"""
        {each("torch.fft.@(x), torch.fft.@(x * 1j + y, 6, 1, 'ortho')", "fft ifft")}
        {each("torch.fft.@2(x), torch.fft.@n(x + 1j, (3, 6), norm='forward')", "fft ifft")}
        torch.fft.rfft(x, 4), torch.fft.rfft2(img, norm="ortho"), torch.fft.rfftn(vol, dim=(1, 3))
        z = x * 1j + y; torch.fft.irfft(z), torch.fft.irfft2(z, (4, 7)), torch.fft.irfftn(z, (3, 4))
        aten._fft_c2r(aten._fft_r2c(x, [1, 2], 1, True), [1, 2], 2, 5)
        torch.stft(seq[:, 0], 8, 3, 6, torch.hann_window(6).to(x), return_complex=True)
    """,
    # These may mix the rows of a batch. No other family's lines do.
    "scalars and empty tensors": f"""
        {each("w().@(0)", "cumprod cummax cummin logcumsumexp sort median argsort")}
        w().topk(1), w().kthvalue(1), w().quantile(0.3, 0), w().flip(0), w().roll(1), w().repeat(())
        at = torch.tensor(0); w().gather(0, at), w(3).gather(0, at), w().index_select(0, at)
        at = torch.tensor(0); w().scatter(0, at, w()), w().index_add(0, at, w())
        at = torch.tensor(0); w().scatter_reduce(0, at, w(), "amax"), w().index_fill(0, at, w())
        w(5).select_scatter(w(), 0, 2), w(4).as_strided((), (), 2), torch.atleast_2d(w(), w(2))
        F.multi_margin_loss(w(), torch.tensor(0)) + w(), w().unfold(0, 1, 1)
        x[:, :0].sum(1) + y[:, 0], x[:, :0].prod(1), x[..., :0] @ y[..., :0].mT, x[:, :0].sum()
        F.linear(x[..., :0], w(3, 1)[:, :0], w(3)), F.pad(x[..., :0], (1, 1), value=2.0)
        x.index_add(1, torch.arange(0), y[:, :0]), x[:, :0].any(1), x[:, :0].all(1)
    """,
    "rare arguments": """
        F.pad(img, (-1, 1, -2, 3), "circular"), F.pad(img, (7, -6, -2, 3), "replicate")
        F.max_unpool1d(*F.max_pool1d(seq, 3, 2, return_indices=True), 3, 2)
        x.scatter(1, i, y[:, :1].expand(-1, 4, -1)), x.index_fill(1, torch.tensor([1, 2, 1]), w())
        x.scatter(1, i, y), x.index_copy(1, torch.tensor([1, 2, 1]), y[:, :3])
        x[:, 0].scatter(1, i.flatten(1).repeat(1, 8), img.flatten(1)[:, :160])
        aten.native_layer_norm(x, [5], None, None, 0.1)
        aten.native_batch_norm(x, w(4), w(4), None, None, True, 0.1, 0.1)
        x.diff(0, 1, y, y), torch.tensordot(x, w(1, 3), ([2], [0]))
    """,
    "whole batch": """
        F.embedding_bag(i[:, 0], w(4, 3), padding_idx=-1), w(5).masked_scatter(m[0], y)
        x[:, 0] @ y[:, 0].T, x.flip(0), x.roll(1, 0), x[1:], x[c], torch.cat([x, y]), x.cumsum(0)
        x.flatten().topk(3), x.softmax(0), x.masked_scatter(m, y)
        w(4, 5).index_add(0, c, x[:, 0]), w(4, 5).index_put((c,), x[:, 0], True)
        x[:, i[0, 0, 0]], w(4, 5).index_put((c,), x[:, 0]), w(4).index_put((i,), y)
        F.embedding_bag(i[:, 0], w(4, 3), padding_idx=1)
        F.embedding_bag(i[:, 0], w(4, 3), mode="max")
        aten.embedding_bag(w(4, 3), i[0, 0], torch.tensor([0, 2, 2]), False, 0, False, w(5))[0]
    """,
}
