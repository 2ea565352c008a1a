// What a thread of the sweep is told: a list of numbers, which it takes in order.
typedef GLOBAL const STORED *Row;

typedef struct {
    GLOBAL const double *next;
    Row rows;
} Inputs;

typedef struct {
    int length;
    int stretch;    // how many bars pass before a fold starts afresh
    double factor;  // an average's weight, or a variance's divisor
} Window;

FUNCTION double take_number(Inputs *inputs) {
    return *inputs->next++;
}

FUNCTION Row take_row(Inputs *inputs) {
    return inputs->rows + (i64)take_number(inputs);
}

FUNCTION Window take_window(Inputs *inputs) {
    int length = take_number(inputs);
    int stretch = take_number(inputs);
    Window window = {length, stretch, take_number(inputs)};
    return window;
}

FUNCTION double at(Row x, int t) {
    return x[t];
}

FUNCTION double lag_at(Row x, int t, Window window) {
    return t >= window.length ? at(x, t - window.length) : MISSING;
}
