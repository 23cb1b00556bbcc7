/* A folder of a test's own, which is its working directory, and the files in it. */
#ifndef WEFT_TESTS_SUPPORT_SCRATCH_H
#define WEFT_TESTS_SUPPORT_SCRATCH_H

#include "support/test.h"

#include <dirent.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* A cmocka setup and its teardown. */
static inline int enter_scratch(void **state)
{
    char *folder = strdup(WEFT_BINARY_DIR "/scratch-XXXXXX");
    *state = folder;
    return folder && mkdtemp(folder) ? chdir(folder) : -1;
}

static inline int remove_visited(const char *path, const struct stat *facts, int kind, struct FTW *place)
{
    (void)facts, (void)kind, (void)place;
    return remove(path);
}

static inline int leave_scratch(void **state)
{
    enum { OPEN_FOLDERS = 8 };
    int failed = chdir(WEFT_BINARY_DIR) || nftw(*state, remove_visited, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS);
    free(*state);
    return failed;
}

#define scratch_test(test) cmocka_unit_test_setup_teardown(test, enter_scratch, leave_scratch)

static inline void put_bytes(const char *path, const void *bytes, size_t count)
{
    FILE *file = fopen(path, "wb");
    assert_non_null(file);
    assert_int_equal(fwrite(bytes, 1, count, file), count);
    assert_int_equal(fclose(file), 0);
}

static inline void put_text(const char *path, const char *text)
{
    put_bytes(path, text, strlen(text));
}

/* Reads as much as fits, and ends it with a NUL. Returns its length. */
static inline size_t get_text(const char *path, char *text, size_t room_bytes)
{
    FILE *file = fopen(path, "rb");
    if (!file)
        fail_msg("%s is missing", path);
    size_t length = fread(text, 1, room_bytes - 1, file);
    text[length] = '\0';
    assert_int_equal(fclose(file), 0);
    return length;
}

static inline int count_files(const char *path)
{
    DIR *folder = opendir(path);
    assert_non_null(folder);
    int count = 0;
    for (const struct dirent *entry; (entry = readdir(folder));)
        count += strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
    closedir(folder);
    return count;
}

#endif
