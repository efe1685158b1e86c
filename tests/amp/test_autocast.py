"""The blocks and the scaler. Each op's dtype under autocast is checked by its row in tests/ops."""

import threading

import pytest

import andon


def product_dtype(lib):
    return (lib.ones(2, 2) @ lib.ones(2, 2)).dtype


def test_blocks_nest_and_restore(lib):
    with lib.autocast("cpu"):
        assert product_dtype(lib) == lib.bfloat16 and lib.is_autocast_enabled("cpu")
        with lib.autocast("cpu", lib.float16):
            with lib.autocast("cpu"):
                assert product_dtype(lib) == lib.float16
            with pytest.raises(KeyError), lib.autocast("cpu", enabled=False):
                assert product_dtype(lib) == lib.float32
                raise KeyError
            assert product_dtype(lib) == lib.float16
        assert not lib.is_autocast_enabled()
    assert product_dtype(lib) == lib.float32 and lib.get_autocast_dtype("cpu") == lib.bfloat16


def test_decorator_and_other_threads(lib):
    found = []

    @lib.autocast("cpu")
    def work():
        thread = threading.Thread(target=lambda: found.append(product_dtype(lib)))
        thread.start()
        thread.join()
        found.append(product_dtype(lib))

    work()
    assert found == [lib.float32, lib.bfloat16]


def test_float64_in_place_and_out_are_left_alone(lib):
    x = lib.ones(2, 2)
    with lib.autocast("cpu"):
        assert (x.double() @ x.double()).dtype == lib.float64
        assert lib.mm(x, x, out=lib.empty(2, 2)).dtype == lib.float32
        assert x.clone().addmm_(x, x).dtype == lib.float32


@pytest.mark.parametrize("settings", [("cuda",), ("cpu", "float32")])
def test_what_cannot_be_done_warns_and_stays_off(lib, settings):
    with pytest.warns(UserWarning):
        block = lib.autocast(settings[0], *(getattr(lib, name) for name in settings[1:]))
    with block:
        assert product_dtype(lib) == lib.float32 and not lib.is_autocast_enabled(settings[0])


def test_bad_device_types(lib):
    with pytest.raises(ValueError):
        lib.autocast(lib.device("cpu"))
    with pytest.raises(RuntimeError):
        lib.autocast("abacus")


def test_backward_inside_the_block_has_the_bits_of_backward_outside():
    x = andon.randn(9, 9, requires_grad=True)
    loss = (x @ x).square().sum()
    (outside,) = andon.autograd.grad(loss, x, retain_graph=True)
    with andon.autocast("cpu"):
        (inside,) = andon.autograd.grad(loss, x)
        assert andon.is_autocast_enabled("cpu")
    assert andon.equal(inside, outside)


@pytest.mark.parametrize("casts", [False, True])
def test_custom_functions(lib, casts):
    seen = []

    class Double(lib.autograd.Function):
        @staticmethod
        @lib.amp.custom_fwd(device_type="cpu", cast_inputs=lib.float32 if casts else None)
        def forward(ctx, x):
            seen.extend([x.dtype, product_dtype(lib)])
            return x * 2

        @staticmethod
        @lib.amp.custom_bwd(device_type="cpu")
        def backward(ctx, grad):
            seen.append(product_dtype(lib))
            return grad * 2

    with lib.autocast("cpu"):
        y = Double.apply(lib.ones(2, dtype=lib.bfloat16, requires_grad=True))
    y.sum().backward()
    assert seen == [lib.float32 if casts else lib.bfloat16] * 3


def train_in_half_precision(lib):
    lib.manual_seed(0)
    model = lib.nn.Sequential(lib.nn.Linear(8, 16), lib.nn.Tanh(), lib.nn.Linear(16, 3))
    optimizer = lib.optim.SGD(model.parameters(), lr=0.3)
    scaler = lib.amp.GradScaler("cpu", init_scale=2.0**24, growth_interval=4)
    x, y = lib.randn(12, 8), lib.randint(3, (12,))
    history = []
    for step in range(24):
        optimizer.zero_grad()
        with lib.autocast("cpu", lib.float16):
            loss = lib.nn.functional.cross_entropy(model(x), y)
        scaler.scale(loss).backward()
        if step % 2:
            scaler.unscale_(optimizer)
        scaler.step(optimizer)
        scaler.update()
        history.append((loss.item(), scaler.get_scale()))
    assert model[0].weight.grad.dtype == lib.float32
    return *zip(*history, strict=True), scaler.state_dict()


def test_scaled_training_follows_pytorch(torch):
    losses, *scaling = train_in_half_precision(andon)
    expected_losses, *expected_scaling = train_in_half_precision(torch)
    assert losses[1] == losses[0] > losses[-1]
    assert losses == pytest.approx(expected_losses, rel=5e-3) and scaling == expected_scaling


def test_scaler_state_and_misuse(lib):
    scaler, other = lib.amp.GradScaler("cpu", init_scale=8.0), lib.amp.GradScaler("cpu")
    other.load_state_dict(scaler.state_dict())
    assert other.scale([lib.ones(1)])[0].item() == 8
    weight = lib.ones(1, requires_grad=True)
    optimizer = lib.optim.SGD([weight], lr=1)
    scaler.scale(weight.sum()).backward()
    scaler.step(optimizer)
    assert weight.item() == 0
    for again in (scaler.step, scaler.unscale_):
        with pytest.raises(RuntimeError):
            again(optimizer)
    with pytest.raises(RuntimeError):
        other.load_state_dict({})


@pytest.mark.filterwarnings("ignore")
def test_older_spellings(lib):
    with lib.cpu.amp.autocast(), lib.cuda.amp.autocast():
        assert product_dtype(lib) == lib.bfloat16
    assert lib.cuda.amp.GradScaler().scale(3) == 3


def test_matmul_precision_is_tied_to_tf32():
    andon.set_float32_matmul_precision("high")
    assert andon.backends.cuda.matmul.allow_tf32
    andon.backends.cuda.matmul.allow_tf32 = False
    assert andon.get_float32_matmul_precision() == "highest"
