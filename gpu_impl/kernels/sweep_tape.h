// Where a traced thread writes what it sees, one number after another.
typedef GLOBAL double *Tape;

#if TRACED
FUNCTION void record(Tape *tape, double value) {
    **tape = value;
    *tape += 1;
}
#else
#define record(tape, value)
#endif
