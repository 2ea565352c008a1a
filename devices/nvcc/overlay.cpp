// Preloaded into the compiler, so that it reads another text under a file's own name, however it comes to that file.
// KERNELBITE_OVERLAY is a folder that has each such text under the device and inode of the file that it replaces.
#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static int open_other(const char *function, const char *path, int flags, int mode) {
    auto real = (int (*)(const char *, int, ...))dlsym(RTLD_NEXT, function);
    const char *folder = getenv("KERNELBITE_OVERLAY");
    struct stat file;
    char other[PATH_MAX];
    if (!folder || stat(path, &file)) return real(path, flags, mode);
    snprintf(other, sizeof other, "%s/%lu-%lu", folder, (unsigned long)file.st_dev, (unsigned long)file.st_ino);
    return real(access(other, F_OK) ? path : other, flags, mode);
}

extern "C" int open(const char *path, int flags, int mode) { return open_other("open", path, flags, mode); }
extern "C" int open64(const char *path, int flags, int mode) { return open_other("open64", path, flags, mode); }
