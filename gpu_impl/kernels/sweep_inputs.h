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

// Structs come back through a pointer: Oclgrind cannot run a kernel that keeps a returned one in memory.
FUNCTION void take_window(Inputs *inputs, Window *window) {
    window->length = take_number(inputs);
    window->stretch = take_number(inputs);
    window->factor = take_number(inputs);
}

FUNCTION double at(Row x, int t) {
    return x[t];
}

FUNCTION double lag_at(Row x, int t, Window window) {
    return t >= window.length ? at(x, t - window.length) : MISSING;
}
