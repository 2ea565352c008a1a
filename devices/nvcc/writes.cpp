// Preloaded into a command, to add each path that it writes, makes, moves or deletes to the file KERNELBITE_WRITES.
// It declares what it uses, since libc's headers would rename some of these functions, or define them.
extern "C" {
void *dlsym(void *, const char *);
char *getenv(const char *);
char *getcwd(char *, unsigned long);
char *strpbrk(const char *, const char *);
int snprintf(char *, unsigned long, const char *, ...);
long write(int, const void *, unsigned long);
int close(int);
}

#define REAL(name) ((decltype(&name))dlsym((void *)-1, #name))

static const int WRITING = 03, APPENDING = 02101, HERE = -100, LONGEST = 4096;

extern "C" int open(const char *, int, int);

static void note(bool writes, const char *path, int folder = HERE) {
    const char *list = getenv("KERNELBITE_WRITES");
    if (!writes || !list || !path) return;
    char here[LONGEST] = "", line[2 * LONGEST];
    if (*path != '/' && (folder != HERE || !getcwd(here, sizeof here))) here[0] = '?';
    int size = snprintf(line, sizeof line - 1, "%s%s%.4000s", here, *here ? "/" : "", path);
    int file = REAL(open)(list, APPENDING, 0600);
    if (file >= 0) write(file, line, size + 1), close(file);
}

#define OPEN(name) \
    int name(const char *path, int flags, int mode) { return note(flags & WRITING, path), REAL(name)(path, flags, mode); }
#define OPEN_AT(name)                                                                      \
    int name(int folder, const char *path, int flags, int mode) {                          \
        return note(flags & WRITING, path, folder), REAL(name)(folder, path, flags, mode); \
    }
#define OPEN_STREAM(name)                                                      \
    void *name(const char *path, const char *mode, void *stream) {             \
        return note(strpbrk(mode, "wa+"), path), REAL(name)(path, mode, stream); \
    }
#define CHANGE(name) \
    int name(const char *path, long second) { return note(true, path), REAL(name)(path, second); }

extern "C" {
OPEN(open) OPEN(open64) OPEN(__open_2) OPEN(__open64_2) OPEN_AT(openat) OPEN_AT(openat64)
OPEN_STREAM(fopen) OPEN_STREAM(fopen64) OPEN_STREAM(freopen) OPEN_STREAM(freopen64)
CHANGE(creat) CHANGE(creat64) CHANGE(rename) CHANGE(remove) CHANGE(unlink) CHANGE(mkdir) CHANGE(truncate)
}
