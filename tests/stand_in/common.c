#include "common.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

const char *setting(const char *name, const char *otherwise)
{
    const char *value = getenv(name);
    return value && value[0] ? value : otherwise;
}

int version_of(const char *text)
{
    char *rest;
    long major = strtol(text, &rest, 10);
    return (int)(100 * major + (*rest == '.' ? strtol(rest + 1, NULL, 10) : 0));
}

int number_in(const char *arch)
{
    return (int)strtol(arch + strcspn(arch, "0123456789"), NULL, 10);
}

void record(const char *function, const char *detail)
{
    const char *path = setting("STAND_IN_LOG", NULL);
    int log = path ? open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, DEFFILEMODE) : -1;
    if (log < 0)
        return;
    dprintf(log, "%d %s %s\n", (int)getpid(), function, detail);
    close(log);
}

void misuse(const char *function, const char *what)
{
    fprintf(stderr, "stand-in: %s %s\n", function, what);
    abort();
}
