"""sm86train.functional and sm86train.optim against PyTorch, on the CPU device and the emulator."""

import copy
import inspect
import os
import random
import sys
import unittest
from pathlib import Path
from unittest import mock

sys.dont_write_bytecode = True
sys.path.insert(0, str(Path(__file__).parents[2] / "bindings" / "python"))
try:
    import torch
    import torch.nn.functional as theirs
    from torch.autograd import forward_ad
    from transformers import AttentionInterface, Qwen2Config, Qwen2ForCausalLM
except ImportError as error:
    print(f"SKIPPED: {error}")
    sys.exit(1 if os.environ.get("CI") else 0)

import sm86train
import sm86train.functional as ours
from sm86train._torch_call import device_for

# As a share of the largest exact value: a few roundings of each type.
TOLERANCES = {torch.float32: 2e-5, torch.float16: 3e-3, torch.bfloat16: 2.4e-2}
ROUNDS = int(os.environ.get("SM86TRAIN_TEST_ROUNDS", "12"))


def exact_swiglu(gate, up):
    return theirs.silu(gate) * up


def exact_head(x, weight, target, bias=None, **options):
    logits = theirs.linear(x, weight, bias)
    return theirs.cross_entropy(logits.reshape(-1, len(weight)), target.reshape(-1), **options)


EXACT = {"swiglu": exact_swiglu, "linear_cross_entropy": exact_head}


class Draws(random.Random):
    def __init__(self, seed, dtype):
        super().__init__(seed)
        torch.manual_seed(self.getrandbits(32))
        self.dtype = dtype

    def leading(self):
        return [self.randint(1, 4) for _ in range(self.choice([0, 1, 1, 2, 3]))]

    def size(self):
        return self.choice([2, 3, 8, 17, 32, 40])

    def tensor(self, *shape):
        """Dense, or permuted, spaced, offset or repeated in memory."""
        kind = self.choice(["dense", "permuted", "spaced", "offset", "repeated"]) if shape else ""
        axis = self.randrange(len(shape) or 1)
        stored = list(shape)
        if kind == "permuted":
            stored[axis], stored[-1] = stored[-1], stored[axis]
        elif kind in ("spaced", "offset"):
            stored[axis] = 2 * shape[axis] + 1
        elif kind == "repeated" and axis + 1 < len(shape):
            stored[axis] = 1
        x = torch.randn(stored).to(self.dtype)
        if kind == "permuted":
            x = x.transpose(axis, -1)
        elif kind == "spaced":
            x = x[(slice(None),) * axis + (slice(1, None, 2),)]
        elif kind == "offset":
            x = x.narrow(axis, 1, shape[axis])
        return x.expand(shape).requires_grad_()

    def maybe(self, value):
        return self.choice([None, value])

    def labels(self, shape, classes):
        ignored = self.choice([-100, 1])
        labels = torch.randint(classes, shape)
        labels[torch.rand(shape) < 0.3] = ignored
        labels.view(-1)[0] = 0  # with none counted, the two differ on purpose
        return labels, {"ignore_index": ignored, "label_smoothing": self.choice([0.0, 0.2])}


def draw_linear(d):
    k, n = d.size(), d.size()
    return (d.tensor(*d.leading(), k), d.tensor(n, k), d.maybe(d.tensor(n))), {}


def draw_rms_norm(d):
    shape = d.choice([[d.size() + 1], [3, d.size()]])
    x = d.tensor(*d.leading(), *shape)
    return (x, shape, d.maybe(d.tensor(*shape))), {"eps": d.choice([1e-6, 0.1, 0.0])}


def draw_layer_norm(d):
    shape = d.choice([[d.size() + 6], [3, d.size()]])
    x = d.tensor(*d.leading(), *shape)
    return (x, shape, d.maybe(d.tensor(*shape)), d.maybe(d.tensor(*shape))), {}


def draw_activation(d):
    return (d.tensor(*d.leading(), d.size()),), {}


def draw_gelu(d):
    return draw_activation(d)[0], {"approximate": d.choice(["none", "tanh"])}


def draw_swiglu(d):
    shape = [*d.leading(), d.size()]
    return (d.tensor(*shape), d.tensor(*shape[d.choice([0, 0, -1]) :])), {}


def draw_embedding(d):
    rows = d.size()
    ids = torch.randint(rows, (5, *d.leading()), dtype=d.choice([torch.int32, torch.int64]))
    options = {"padding_idx": d.choice([None, 0, -1])}
    return (ids.transpose(0, -1), d.tensor(rows, d.size())), options


def draw_cross_entropy(d):
    shape, classes = d.leading(), d.size()
    labels, options = d.labels(shape, classes)
    logits = d.tensor(*shape[:1], classes, *shape[1:])
    return (logits, labels), options | {"reduction": d.choice(["mean", "sum", "none"])}


def draw_linear_cross_entropy(d):
    shape, classes, k = d.leading(), d.size(), 3
    labels, options = d.labels(shape, classes)
    options |= {"reduction": d.choice(["mean", "sum"]), "bias": d.maybe(d.tensor(classes))}
    return (d.tensor(*shape, k), d.tensor(classes, k), labels), options


def draw_scaled_dot_product_attention(d):
    leading, queries, keys, size = d.leading(), d.size(), d.size(), d.choice([8, 16, 20])
    options = {"scale": d.maybe(0.2), "enable_gqa": bool(leading) and d.random() < 0.4}
    heads = [*leading[:-1], 2 * leading[-1]] if options["enable_gqa"] else leading
    shared = leading if options["enable_gqa"] else [d.choice([n, n, 1]) for n in leading]
    mask_shape = [d.choice([n, 1]) for n in (*heads, queries)][d.randint(0, len(heads)) :]
    kind = d.choice(["none", "causal", "bool", "float"])
    options["is_causal"] = kind == "causal"
    if kind == "bool":
        options["attn_mask"] = torch.rand(*mask_shape, keys) < 0.7
    if kind == "float":
        options["attn_mask"] = d.tensor(*mask_shape, keys).detach()
    value = d.tensor(*shared, keys, d.choice([size, size, size, 5, 24]))
    return (d.tensor(*heads, queries, size), d.tensor(*shared, keys, size), value), options


DRAWS = {name: globals().get(f"draw_{name}", draw_activation) for name in ours.__all__}
del DRAWS["synchronize"]


def in_double(value):
    if isinstance(value, torch.Tensor) and value.is_floating_point():
        return value.detach().double().contiguous().requires_grad_(value.requires_grad)
    return value


def trained(arguments, options):
    return [x for x in (*arguments, *options.values()) if getattr(x, "requires_grad", False)]


class OnTheCpu(unittest.TestCase):
    device = "cpu"

    def setUp(self):
        self.enterContext(mock.patch.dict(os.environ, SM86TRAIN_DEVICE=self.device))
        torch.manual_seed(0)

    def assert_close(self, found, wanted, dtype):
        self.assertEqual(found.shape, wanted.shape)
        limit = TOLERANCES[dtype] * max(wanted.abs().max().item(), 1.0)
        self.assertLessEqual((found.double() - wanted.double()).abs().max().item(), limit)

    def compare(self, function, name, d):
        arguments, options = DRAWS[name](d)
        exact_arguments = [in_double(value) for value in arguments]
        exact_options = {key: in_double(value) for key, value in options.items()}
        exact = EXACT.get(name) or getattr(theirs, name)
        found, wanted = function(*arguments, **options), exact(*exact_arguments, **exact_options)
        self.assertEqual(found.dtype, d.dtype)
        self.assert_close(found, wanted, d.dtype)
        with torch.no_grad():
            self.assertTrue(torch.equal(function(*arguments, **options), found))
        d_y = d.tensor(*found.shape).detach()
        gradients = torch.autograd.grad(found, trained(arguments, options), d_y)
        exact_gradients = torch.autograd.grad(
            wanted, trained(exact_arguments, exact_options), d_y.double()
        )
        for gradient, exact_gradient in zip(gradients, exact_gradients, strict=True):
            self.assert_close(gradient, exact_gradient, d.dtype)

    def test_values_and_gradients_over_shapes_strides_and_types(self):
        before = device_for(torch.ones(1)).describe()
        for name in DRAWS:
            for dtype in TOLERANCES:
                for number in range(ROUNDS):
                    with self.subTest(name=name, dtype=dtype, number=number):
                        seed = f"{name}{dtype}{number}"
                        self.compare(getattr(ours, name), name, Draws(seed, dtype))
        after = device_for(torch.ones(1)).describe()
        self.assertEqual(after.name, self.device)
        self.assertGreater(
            after.cpu_kernels + after.cubin_launches - before.cpu_kernels - before.cubin_launches,
            len(DRAWS) * len(TOLERANCES) * ROUNDS,
        )

    def test_autocast_gives_the_types_that_pytorch_does(self):
        for name in DRAWS:
            arguments, options = DRAWS[name](Draws(name, torch.float32))
            with self.subTest(name), torch.autocast("cpu", torch.bfloat16):
                found = getattr(ours, name)(*arguments, **options)
                wanted = (EXACT.get(name) or getattr(theirs, name))(*arguments, **options)
                self.assertEqual(found.dtype, wanted.dtype)
                self.assert_close(found, wanted, torch.bfloat16)
                found.sum().backward()

    def test_the_edges(self):
        table = torch.randn(4, 8, requires_grad=True)
        for row in (4, -1, -100):
            with self.assertRaisesRegex(IndexError, "out of range"):
                ours.embedding(torch.tensor([row]), table)
        with self.assertRaisesRegex(IndexError, "out of range"):
            ours.cross_entropy(table, torch.tensor([0, 1, 2, 8]))
        self.assertEqual(ours.cross_entropy(table, torch.full((4,), -100)).item(), 0)
        ours.linear(torch.empty(0, 3, 8), table).sum().backward()
        self.assertEqual(table.grad.abs().sum().item(), 0)
        for dtype in TOLERANCES:
            small = (torch.randn(2, 8) * 1e-3).to(dtype)
            self.assert_close(ours.rms_norm(small, [8]), theirs.rms_norm(small, [8]), dtype)
        for name in ("relu", "silu"):
            x, exact = table * 1, table * 1
            self.assertIs(getattr(ours, name)(x, inplace=True), x)
            getattr(theirs, name)(exact, inplace=True)
            found, wanted = (torch.autograd.grad(y.sum(), table)[0] for y in (x, exact))
            self.assert_close(found, wanted, torch.float32)
        negated = torch.tensor([2j]).conj().imag  # its memory holds 2
        self.assertEqual(ours.relu(negated).item(), 0)

    def test_the_heads_of_keys_and_values_may_differ(self):
        q, k, v = (torch.randn(1, heads, 3, 8) for heads in (6, 2, 3))
        found, wanted = (
            f.scaled_dot_product_attention(q, k, v, enable_gqa=True) for f in (ours, theirs)
        )
        self.assert_close(found, wanted, torch.float32)
        with self.assertRaisesRegex(ValueError, "the size 6, and key's 8"):
            ours.scaled_dot_product_attention(q[..., :6], q, q)

    def test_adamw_follows_pytorchs_and_shares_its_state(self):
        settings = [{}, {"betas": (0.0, 0.9), "eps": 1e-3, "weight_decay": 0.3, "maximize": True}]
        for options in settings:
            first = [torch.randn(33, 5).t(), torch.randn(7), torch.randn(()), torch.randn(3)]
            sides = [[torch.nn.Parameter(x.clone()) for x in first] for _ in range(2)]
            kinds = [sm86train.optim.AdamW, torch.optim.AdamW]
            optimizers = [kind(p, 0.05, **options) for kind, p in zip(kinds, sides, strict=True)]
            for step in range(12):
                gradients = [torch.randn_like(x) for x in first[: 2 + step % 2]]
                for optimizer, parameters in zip(optimizers, sides, strict=True):
                    optimizer.zero_grad()
                    for parameter, gradient in zip(parameters, gradients, strict=False):
                        parameter.grad = gradient.clone()
                    optimizer.param_groups[0]["lr"] *= 0.9
                    optimizer.step()
                if step == 5:
                    states = [copy.deepcopy(each.state_dict()) for each in optimizers]
                    for optimizer, state in zip(optimizers, reversed(states), strict=True):
                        optimizer.load_state_dict(state)
            for found, wanted in zip(*sides, strict=True):
                torch.testing.assert_close(found, wanted, rtol=1e-5, atol=1e-6)

    def test_a_qwen2_with_our_functions_follows_its_own_loss(self):
        config = Qwen2Config(
            vocab_size=50, hidden_size=32, intermediate_size=48, num_hidden_layers=2,
            num_attention_heads=2, num_key_value_heads=1, initializer_range=0.2,
        )  # fmt: skip
        plain = Qwen2ForCausalLM(config)
        changed = copy.deepcopy(plain)
        put_in_our_functions(changed)
        optimizers = [
            torch.optim.AdamW(plain.parameters(), 3e-3),
            sm86train.optim.AdamW(changed.parameters(), 3e-3),
        ]
        ids = torch.randint(50, (2, 12))
        losses = []
        for _ in range(20):
            hidden = changed.model(ids).last_hidden_state[:, :-1]
            found = ours.linear_cross_entropy(hidden, changed.lm_head.weight, ids[:, 1:])
            wanted = plain(ids, labels=ids).loss
            self.assertAlmostEqual(found.item(), wanted.item(), delta=1e-4)
            losses.append(found.item())
            for loss, optimizer in zip((wanted, found), optimizers, strict=True):
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
        self.assertLess(losses[-1], losses[0] / 2)


def put_in_our_functions(model):
    def attend(module, q, k, v, mask, scaling, **_):
        y = ours.scaled_dot_product_attention(
            q, k, v, is_causal=True, scale=scaling, enable_gqa=True
        )
        return y.transpose(1, 2), None

    forwards = {
        "Linear": lambda m, x: ours.linear(x, m.weight, m.bias),
        "Embedding": lambda m, x: ours.embedding(x, m.weight, m.padding_idx),
        "Qwen2RMSNorm": lambda m, x: ours.rms_norm(x, m.weight.shape, m.weight, m.variance_epsilon),
        "Qwen2MLP": lambda m, x: m.down_proj(ours.swiglu(m.gate_proj(x), m.up_proj(x))),
    }
    AttentionInterface.register("ours", attend)
    model.set_attn_implementation("ours")
    for module in model.modules():
        if type(module).__name__ in forwards:
            module.forward = forwards[type(module).__name__].__get__(module)


class OnTheEmulator(OnTheCpu):
    device = "emu"


class OnAnyDevice(unittest.TestCase):
    assert_close = OnTheCpu.assert_close
    compare = OnTheCpu.compare

    def test_the_signatures_are_pytorchs(self):
        for name in ("rms_norm", "layer_norm", "silu", "relu", "embedding", "cross_entropy"):
            found, wanted = (inspect.signature(getattr(m, name)).parameters for m in (ours, theirs))
            self.assertEqual(
                [(key, each.default) for key, each in found.items()],
                [(key, each.default) for key, each in wanted.items()],
            )

    def test_torch_compile_takes_each_as_one_graph(self):
        for name in DRAWS:
            for dynamic in (False, True):
                with self.subTest(name=name, dynamic=dynamic):
                    torch.compiler.reset()
                    compiled = torch.compile(
                        getattr(ours, name), fullgraph=True, dynamic=dynamic, backend="aot_eager"
                    )
                    self.compare(compiled, name, Draws(f"{name}{dynamic}", torch.float32))

    def test_the_default_compiler_takes_a_whole_loss(self):
        def loss(f, ids, table):
            x = f.layer_norm(f.embedding(ids, table), [16])
            x = f.scaled_dot_product_attention(x, x, f.gelu(x), is_causal=True)
            return f.cross_entropy(f.linear(x, table).transpose(1, 2), ids)

        ids, table = torch.randint(9, (2, 5)), torch.randn(9, 16, requires_grad=True)
        found = torch.compile(loss, fullgraph=True)(ours, ids, table)
        wanted = loss(theirs, ids, table)
        self.assert_close(*(torch.autograd.grad(y, table)[0] for y in (found, wanted)), table.dtype)

    def test_what_is_not_supported_says_so(self):
        def with_tangent(function, x):
            with forward_ad.dual_level():
                function(forward_ad.make_dual(x, x))

        x, ids = torch.randn(2, 4, requires_grad=True), torch.tensor([0, 1])
        attend = ours.scaled_dot_product_attention
        refusals = {
            "max_norm": lambda: ours.embedding(ids, x, max_norm=1.0),
            "sparse": lambda: ours.embedding(ids, x, sparse=True),
            "scale_grad_by_freq": lambda: ours.embedding(ids, x, scale_grad_by_freq=True),
            "weight": lambda: ours.cross_entropy(x, ids, torch.ones(4)),
            "probabilities": lambda: ours.cross_entropy(x, x.softmax(1)),
            "dropout_p": lambda: attend(x, x, x, dropout_p=0.1),
            "attn_mask": lambda: attend(x, x, x, x[:, :2]),
            "head size": lambda: attend(*[torch.ones(1, 300)] * 3),
            "float64": lambda: ours.linear(x.double(), x.double()),
            "sparse_coo": lambda: ours.relu(x.to_sparse()),
            "forward-mode": lambda: with_tangent(ours.gelu, x.detach()),
            "torch.func": lambda: torch.vmap(ours.gelu)(x),
            "amsgrad": lambda: sm86train.optim.AdamW([x], amsgrad=True),
        }
        for words, refused in refusals.items():
            with self.subTest(words), self.assertRaisesRegex(NotImplementedError, words):
                refused()

    def test_adamw_counts_its_steps_whatever_the_default_type(self):
        self.addCleanup(torch.set_default_dtype, torch.float32)
        torch.set_default_dtype(torch.bfloat16)  # which cannot count past 256
        x = torch.zeros(2, requires_grad=True)
        x.grad = torch.ones(2)
        optimizer = sm86train.optim.AdamW([x])
        for _ in range(258):
            optimizer.step()
        self.assertEqual(optimizer.state[x]["step"].item(), 258)

    def test_a_second_derivative_is_refused(self):
        x = torch.randn(4, requires_grad=True)
        (slope,) = torch.autograd.grad(ours.gelu(x).sum(), x, create_graph=True)
        with self.assertRaisesRegex(RuntimeError, "gelu_backward"):
            slope.sum().backward()

    def test_tensors_cross_by_dlpack_with_no_copy(self):
        device = sm86train.Device("cpu")
        x = torch.randn(3, 8).bfloat16()
        y = device.call("relu", x)
        shared = torch.from_dlpack(y)
        self.assertTrue(torch.equal(shared, x.relu()))
        device.call("silu", x, out=y)
        self.assert_close(shared, theirs.silu(x), x.dtype)


if __name__ == "__main__":
    torch.set_num_threads(1)
    unittest.main()
