#include "support/file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static bool cannot(Diagnostic *error, const char *action, const char *path) {
    return diagnostic_reject(error, "file", "cannot %s %s: %s", action, path, strerror(errno));
}

static bool too_large(Diagnostic *error, const char *path, size_t limit) {
    return diagnostic_reject(error, "limit", "%s is larger than %zu MiB, the limit for such a file", path,
                             limit >> 20);
}

/* Grows as it reads, since a pipe has no size. */
static bool read_stream(FILE *in, const char *path, size_t capacity, size_t limit, Contents *contents,
                        Diagnostic *error) {
    for (;; capacity *= 2) {
        char *grown = realloc(contents->bytes, capacity + 1);
        if (!grown)
            return out_of_memory(error);
        contents->bytes = grown;
        contents->size += fread(grown + contents->size, 1, capacity - contents->size, in);
        grown[contents->size] = '\0';
        if (contents->size > limit)
            return too_large(error, path, limit);
        if (contents->size < capacity)
            return !ferror(in) || cannot(error, "read", path);
    }
}

bool file_read(const char *path, size_t limit, Contents *contents, Diagnostic *error) {
    enum { LARGEST_STREAM = 512 << 20 };
    *contents = (Contents){0};
    FILE *in = fopen(path, "rbe");
    if (!in)
        return cannot(error, "read", path);
    struct stat status;
    const bool has_size = fstat(fileno(in), &status) == 0 && S_ISREG(status.st_mode);
    const size_t size = has_size ? (size_t)status.st_size : 0;
    limit = has_size ? limit : MIN(limit, (size_t)LARGEST_STREAM);
    bool ok = size > limit ? too_large(error, path, limit)
              : !os_fits_in_memory(2 * size) /* its contents, and what is made of them */
                  ? diagnostic_reject(error, "limit", "%s is larger than half of this machine's memory", path)
                  : read_stream(in, path, size + BUFSIZ, limit, contents, error);
    fclose(in);
    if (!ok) {
        free(contents->bytes);
        *contents = (Contents){0};
    }
    return ok;
}

bool file_read_start_if_large(const char *path, size_t count, Contents *start) {
    struct stat status;
    const bool is_large =
        stat(path, &status) == 0 && S_ISREG(status.st_mode) && (size_t)status.st_size > count;
    FILE *in = is_large ? fopen(path, "rbe") : NULL;
    if (!in)
        return false;
    *start = (Contents){.bytes = calloc(count + 1, 1)};
    start->size = start->bytes ? fread(start->bytes, 1, count, in) : 0;
    fclose(in);
    return start->bytes != NULL;
}

bool os_fits_in_memory(size_t bytes) {
    const long pages = sysconf(_SC_PHYS_PAGES);
    return pages < 0 || bytes / (size_t)sysconf(_SC_PAGESIZE) < (size_t)pages;
}

static bool write_and_close(FILE *out, const char *path, Writer *write, const void *context,
                            Diagnostic *error) {
    if (!out)
        return cannot(error, "write", path);
    bool ok = write(out, context, error);
    if (ok && (fflush(out) != 0 || ferror(out)))
        ok = cannot(error, "write", path);
    if (fclose(out) != 0 && ok)
        ok = cannot(error, "write", path);
    return ok;
}

bool file_write(const char *path, Writer *write, const void *context, Diagnostic *error) {
    struct stat status;
    const bool exists = stat(path, &status) == 0;
    if (exists && !S_ISREG(status.st_mode))
        return write_and_close(fopen(path, "wbe"), path, write, context, error);
    char real[PATH_MAX], temporary[PATH_MAX + 64];
    const char *target = exists && realpath(path, real) ? real : path; /* a link stays a link */
    snprintf(temporary, sizeof temporary, "%s.%ld.%lx.partial", target, (long)getpid(),
             (unsigned long)pthread_self());
    bool ok = write_and_close(fopen(temporary, "wbe"), path, write, context, error);
    if (ok && exists)
        chmod(temporary, status.st_mode & ACCESSPERMS);
    if (ok && rename(temporary, target) != 0)
        ok = cannot(error, "write", path);
    if (!ok)
        unlink(temporary);
    return ok;
}

bool file_is_folder(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

bool file_make_folder(const char *path, Diagnostic *error) {
    char parent[PATH_MAX];
    for (const char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/')) {
        snprintf(parent, sizeof parent, "%.*s", (int)(slash - path), path);
        mkdir(parent, ACCESSPERMS);
    }
    if (mkdir(path, ACCESSPERMS) == 0)
        return true;
    const int cause = errno;
    if (file_is_folder(path))
        return true;
    errno = cause;
    return cannot(error, "make the folder", path);
}

const char *text_plain_name(const char *name, const char *fallback) {
    enum { LONGEST = 100 };
    size_t length = strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_");
    return length && length <= LONGEST && !name[length] ? name : fallback;
}
