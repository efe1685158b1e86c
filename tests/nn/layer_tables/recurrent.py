from . import ROWS, case

STEPS = (6, 3, 4)


def with_state(shape, *state_shapes):
    def inputs(lib):
        first, *states = (lib.randn(each) for each in (shape, *state_shapes))
        return [first, states[0] if len(states) == 1 else tuple(states)]

    return inputs


CASES = [
    *(
        entry
        for name in ("RNN", "GRU", "LSTM")
        for entry in (
            case(name, STEPS, 4, 5),
            case(name, STEPS, 4, 21, 2, batch_first=True, bidirectional=True),
            case(name, ROWS, 4, 3, num_layers=3, bias=False, dropout=1.0),
            case(f"{name}Cell", ROWS, 4, 18),
            case(f"{name}Cell", (4,), 4, 3, bias=False),
        )
    ),
    case("RNN", with_state(STEPS, (2, 3, 5)), 4, 5, 2, "relu"),
    case("GRU", with_state(ROWS, (2, 5)), 4, 5, batch_first=True, bidirectional=True),
    case("LSTM", with_state(STEPS, (4, 3, 2), (4, 3, 7)), 4, 7, 2, bidirectional=True, proj_size=2),
    case("LSTM", with_state(ROWS, (1, 6), (1, 6)), 4, 6),
    case("LSTM", (2, 3, 4), 4, 300),
    case("RNNCell", with_state(ROWS, (5, 3)), 4, 3, nonlinearity="relu"),
    case("GRUCell", with_state((4,), (6,)), 4, 6),
    case("LSTMCell", with_state(ROWS, (5, 6), (5, 6)), 4, 6),
]
