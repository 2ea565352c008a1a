// How many bars in a row have been equal, as a fold that starts from all zeros.
typedef struct {
    double value;
    int length;
} Run;

FUNCTION void run_extend(Run *run, double entering) {
    run->length = entering == run->value ? run->length + 1 : 1;
    run->value = entering;
}
