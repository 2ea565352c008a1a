// Preloaded into a command or a build, to see the files that it uses. Each of these variables may be set:
//   KERNELBITE_WRITES, KERNELBITE_READS   a file, to which each path is added that it changes, or tries to read
//   KERNELBITE_GUARDED   folders, a line each. The first that holds a path decides: after `-`, a change fails
//   KERNELBITE_REFUSED   a file for the paths of those changes
// It declares what it uses, since libc's headers would rename some of these functions, or define them.
extern "C" {
void *dlsym(void *, const char *);
char *getenv(const char *);
char *getcwd(char *, unsigned long);
char *realpath(const char *, char *);
char *strpbrk(const char *, const char *);
char *strrchr(const char *, int);
unsigned long strcspn(const char *, const char *);
int strncmp(const char *, const char *, unsigned long);
int snprintf(char *, unsigned long, const char *, ...);
long readlink(const char *, char *, unsigned long);
long write(int, const void *, unsigned long);
int close(int);
int *__errno_location();
int open(const char *, int, int);
}

#define REAL(name) ((decltype(&name))dlsym((void *)-1, #name))

static const int WRITING = 03, APPENDING = 02101, HERE = -100, LONGEST = 4096, READ_ONLY = 30, EXISTS = 17;
enum Use { READS, WRITES, REPLACES, MAKES };

// Only a write goes through a link that is the path's last part.
static bool is_guarded(Use use, char *path) {
    const char *line = getenv("KERNELBITE_GUARDED");
    char real[2 * LONGEST], *last = strrchr(path, '/');
    if (!line || !last) return false;
    if (use != WRITES || !realpath(path, real)) {
        *last = 0;
        bool is_there = realpath(path, real);
        *last = '/';
        if (!is_there) return false;
        snprintf(real + strcspn(real, ""), LONGEST, "%s", last);
    }
    for (unsigned long size; (size = strcspn(line, "\n")); line += size + 1)
        if (!strncmp(real, line + 1, size - 1) && real[size - 1] == '/') return *line == '-';
    return false;
}

static void add(const char *variable, const char *path) {
    const char *list = getenv(variable);
    int file = list ? REAL(open)(list, APPENDING, 0600) : -1;
    if (file >= 0) write(file, path, strcspn(path, "") + 1), close(file);
}

static bool may(Use use, const char *path, int folder = HERE) {
    if (!path || (use == READS && !getenv("KERNELBITE_READS"))) return true;
    char here[LONGEST] = "", whole[2 * LONGEST];
    snprintf(whole, sizeof whole, "/proc/self/fd/%d", folder);
    if (*path != '/' && (folder == HERE ? !getcwd(here, LONGEST) : readlink(whole, here, LONGEST - 1) < 0)) here[0] = '?';
    snprintf(whole, sizeof whole, "%s%s%.4000s", here, *here ? "/" : "", path);
    bool refused = use != READS && is_guarded(use, whole);
    if (refused && use == MAKES && realpath(whole, here)) return *__errno_location() = EXISTS, false;
    add(use == READS ? "KERNELBITE_READS" : refused ? "KERNELBITE_REFUSED" : "KERNELBITE_WRITES", whole);
    if (refused) *__errno_location() = READ_ONLY;
    return !refused;
}

typedef const char *Text;

#define WATCH(name, parameters, arguments, allowed) \
    int name parameters { return allowed ? REAL(name) arguments : -1; }
#define OPEN(name) \
    WATCH(name, (Text path, int flags, int mode), (path, flags, mode), may(flags & WRITING ? WRITES : READS, path))
#define OPEN_AT(name)                                                              \
    WATCH(name, (int at, Text path, int flags, int mode), (at, path, flags, mode), \
          may(flags & WRITING ? WRITES : READS, path, at))
#define OPEN_STREAM(name)                                                                                   \
    void *name(Text path, Text mode, void *stream) {                                                        \
        return may(strpbrk(mode, "wa+") ? WRITES : READS, path) ? REAL(name)(path, mode, stream) : nullptr; \
    }
#define CHANGE(name, use) WATCH(name, (Text path, long more), (path, more), may(use, path))
#define CHANGE_AT(name, use) \
    WATCH(name, (int at, Text path, long mode, long flags), (at, path, mode, flags), may(use, path, at))
#define MOVE_AT(name, moves)                                                                  \
    WATCH(name, (int at, Text from, int into, Text to, int flags), (at, from, into, to, flags), \
          (!moves || may(REPLACES, from, at)) && may(REPLACES, to, into))

extern "C" {
OPEN(open) OPEN(open64) OPEN(__open_2) OPEN(__open64_2)
OPEN_AT(openat) OPEN_AT(openat64) OPEN_AT(__openat_2) OPEN_AT(__openat64_2)
OPEN_STREAM(fopen) OPEN_STREAM(fopen64) OPEN_STREAM(freopen) OPEN_STREAM(freopen64)
CHANGE(creat, WRITES) CHANGE(creat64, WRITES) CHANGE(truncate, WRITES) CHANGE(mkdir, MAKES) CHANGE_AT(mkdirat, MAKES)
CHANGE(remove, REPLACES) CHANGE(unlink, REPLACES) CHANGE(rmdir, REPLACES) CHANGE_AT(unlinkat, REPLACES)
CHANGE(mkstemp, REPLACES) CHANGE(mkstemp64, REPLACES) CHANGE(mkostemp, REPLACES) CHANGE(mkostemp64, REPLACES)
CHANGE(chmod, WRITES) CHANGE_AT(fchmodat, WRITES)
MOVE_AT(renameat, true) MOVE_AT(renameat2, true) MOVE_AT(linkat, false)
WATCH(rename, (Text from, Text to), (from, to), may(REPLACES, from) && may(REPLACES, to))
WATCH(link, (Text from, Text to), (from, to), may(REPLACES, to))
WATCH(symlink, (Text from, Text to), (from, to), may(REPLACES, to))
WATCH(symlinkat, (Text from, int into, Text to), (from, into, to), may(REPLACES, to, into))
}
