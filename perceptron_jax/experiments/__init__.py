"""The shipped experiments: a small paper that checks itself.

Each is a module of three functions, with its sizes and tolerances in
`configs/experiments/NAME.toml`. Its docstring opens its section of the report.

    run(config) -> numbers            trains, through the public library alone
    check(numbers, config) -> claims  sets what was measured beside what theory says
    show(numbers, config, sheet)      makes the tables and figures

`runner.reproduce` saves the numbers between the first and the other two.
"""

NAMES = (
    "placement",
    "which_line",
    "random_picks",
    "gates",
    "xor",
    "losses",
    "novikoff",
    "mistake_bounds",
    "kernel",
    "boolean",
    "cover",
    "implicit_bias",
    "xor_width",
    "trainability",
    "generalisation",
    "online",
    "double_descent",
    "edge_of_stability",
    "rate_transfer",
    "fashion_mnist",
)
NEED_DATA = ("fashion_mnist",)
