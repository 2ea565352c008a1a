// The stand-in itself. Each function that it exports jumps through a slot, which Python fills as the library is loaded.
// library.py puts before this text: COUNT, the paths PYTHON and LIBPYTHON, the code START, and the jumps.
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

extern "C" {
__attribute__((visibility("hidden"))) void *kb_slots[COUNT];
}

#define PY(result, name, ...) ((result(*)(__VA_ARGS__))dlsym(RTLD_DEFAULT, #name))

static const int CANNOT_JUDGE = 3, UNLOADING = 4;

// For calls that come after Python's end, as from a static object's destructor.
static long unloading() { return UNLOADING; }

static void run(const char *code) {
    int state = PY(int, PyGILState_Ensure)();
    if (PY(int, PyRun_SimpleString, const char *)(code)) _exit(CANNOT_JUDGE);
    PY(void, PyGILState_Release, int)(state);
}

static void start_python() {
    if (!PY(int, Py_IsInitialized) && !dlopen(LIBPYTHON, RTLD_NOW | RTLD_GLOBAL)) {
        fprintf(stderr, "kernelbite: a compiled program needs Python as a shared library: %s\n", dlerror());
        _exit(CANNOT_JUDGE);
    }
    setvbuf(stdout, nullptr, _IOLBF, 0);  // so that a line is there to be read, and comes before a later finding
    PY(void, Py_SetProgramName, const wchar_t *)(PY(wchar_t *, Py_DecodeLocale, const char *, size_t *)(PYTHON, nullptr));
    PY(void, Py_InitializeEx, int)(0);
    PY(void *, PyEval_SaveThread)();
    atexit([] { run("__import__('sys').modules['kernelbite.devices.cudart.program'].end()"); });
}

__attribute__((constructor)) static void start() {
    bool in_python = PY(int, Py_IsInitialized) && PY(int, Py_IsInitialized)();
    if (!in_python) start_python();
    char code[sizeof START + 100];
    snprintf(code, sizeof code, "%s(%zu, %zu, %d)", START, (size_t)kb_slots, (size_t)unloading, in_python);
    run(code);
}
